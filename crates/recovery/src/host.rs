//! The traits through which a coordinator reaches its hosts.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_detached::Failure;
use exeunt_exit_evidence::{ExitSource, Incarnation, WorkerId};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde::{Deserialize, Serialize};

macro_rules! text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            /// Any text will do. It is only ever compared and shown.
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }

            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text! {
    /// What a coordinator calls a host. To another, or tomorrow, it may mean a different one.
    HostName
}

text! {
    /// What a host calls itself. It changes whenever the host loses its records.
    HostIdentity
}

/// The host that a worker was sent to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostRef {
    /// Where to look for it.
    pub name: HostName,
    /// The identity that it must have.
    pub identity: HostIdentity,
}

/// The hosts that one coordinator can reach.
pub trait Routes: Send + Sync {
    /// The route to the host of that name, if there is one. It need not be connected yet.
    ///
    /// `sought` is the identity that is wanted there. It is checked before and after each batch of
    /// questions, which cannot catch a route that strays and comes back in between. So a route that
    /// can reconnect should answer nothing but [`identity`](Route::identity) from any other host.
    fn route(&self, name: &HostName, sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>>;

    /// Where else to look when `name` leads nowhere, or to a host of another identity.
    ///
    /// Coordinators that share a ledger seldom agree on names. Each of these is asked only who it is,
    /// unless it is the very host that is sought.
    fn others(&self, _name: &HostName) -> Vec<HostName> {
        Vec::new()
    }
}

/// A route to one host. No method needs a timeout of its own.
///
/// A failure defers the dispatch as [`Unreachable`](crate::Deferral::Unreachable), unless it is a
/// [`Deferral`](crate::Deferral) itself.
#[async_trait]
pub trait Route: ExitSource<Error = Failure> {
    /// The identity of the host that this route reaches now.
    async fn identity(&self) -> Result<HostIdentity, Failure>;

    /// Stops exactly that incarnation, killing it after `grace`. Success is no proof of an exit.
    async fn stop(&self, id: &WorkerId, grace: Duration) -> Result<(), Failure>;

    /// Deletes what a worker wrote, after its receipt was consumed. It may be asked twice.
    ///
    /// Only an [order](crate::Order::discard_output) asks for this. By default nothing is deleted.
    async fn discard(&self, _id: &WorkerId) -> Result<(), Failure> {
        Ok(())
    }

    /// How many requests it is given at once: 16, and never more than 256. A route that answers many
    /// with one request of its own asks for more.
    fn concurrency(&self) -> usize {
        16
    }

    /// How much longer than any other request a consume may take, for a route that first copies a log.
    fn consume_time(&self) -> Duration {
        Duration::ZERO
    }

    /// Tells of each worker that starts or ends from now on. Repeats and older news do no harm.
    ///
    /// By default there is none, and a [watch](crate::Coordinator::watch) relies on its rounds.
    async fn news(&self) -> Result<NewsFeed, Failure> {
        Ok(stream::pending().boxed())
    }
}

/// A host's news. After an error or its end, it is asked for again.
pub type NewsFeed = BoxStream<'static, Result<News, Failure>>;

/// A reason to ask a host again. It is never evidence itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// Something happened to this worker.
    Of(Incarnation),
    /// Some news was lost.
    Gap,
}
