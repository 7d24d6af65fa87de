//! What the console asks of the program around it.

use async_trait::async_trait;
use exeunt_attach::Plan;
use exeunt_client::Target;
use exeunt_detached::BoxError;

/// What only the program that runs a console can do for it.
///
/// Every method has a default, with which the console does without that part.
#[async_trait]
pub trait Surroundings: Send + Sync + 'static {
    /// The key that ends an [`attach`](Self::attach), as a person would write it. Without one,
    /// attaching is not offered.
    fn detach_key(&self) -> Option<String> {
        None
    }

    /// Joins a worker's terminal, and says in a few words how that ended. The console has left the
    /// user's terminal as it found it, and neither reads nor writes it meanwhile.
    async fn attach(&self, _worker: &Target) -> Result<String, BoxError> {
        Err("this console cannot attach".into())
    }

    /// The plan for a new conversation, from the words after `/new`. With no words it is the
    /// default, if there is one.
    async fn plan(&self, _words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        Ok(None)
    }
}

pub(crate) struct NoSurroundings;

impl Surroundings for NoSurroundings {}
