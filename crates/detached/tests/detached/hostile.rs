//! Every way in which other people's code can fail.

use std::error::Error;
use std::panic::resume_unwind;
use std::{fmt, io};

use exeunt_detached::{Cancelled, Failure};
use exeunt_error_boundary::catch;

use crate::support::Fallible;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fault {
    Plain,
    SaysCancelled,
    Cancellation,
    WrappedCancellation,
    Defect(Defect),
    Panic,
    HugePanic,
    PanicWithANumber,
    PanicWithABomb,
    PanicWithACancellation,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Defect {
    DisplayPanics,
    DisplayNeverEnds,
    SourcePanics,
    SourceLoops,
    SourceNeverEnds,
    DropPanics,
    ForgesALine,
}

impl Fault {
    pub(crate) const ALL: [Self; 16] = [
        Self::Plain,
        Self::SaysCancelled,
        Self::Cancellation,
        Self::WrappedCancellation,
        Self::Defect(Defect::DisplayPanics),
        Self::Defect(Defect::DisplayNeverEnds),
        Self::Defect(Defect::SourcePanics),
        Self::Defect(Defect::SourceLoops),
        Self::Defect(Defect::SourceNeverEnds),
        Self::Defect(Defect::DropPanics),
        Self::Defect(Defect::ForgesALine),
        Self::Panic,
        Self::HugePanic,
        Self::PanicWithANumber,
        Self::PanicWithABomb,
        Self::PanicWithACancellation,
    ];

    /// Returns the error, or panics.
    pub(crate) fn trigger<T>(self) -> Fallible<T> {
        match self {
            Self::Plain => Err("boom".into()),
            Self::SaysCancelled => Err(Cancelled.to_string().into()),
            Self::Cancellation => Err(Cancelled.into()),
            Self::WrappedCancellation => Err(io::Error::other(Cancelled).into()),
            Self::Defect(defect) => Err(Hostile(defect).into()),
            Self::Panic => resume_unwind(Box::new("boom")),
            Self::HugePanic => resume_unwind(Box::new("x".repeat(1 << 20))),
            Self::PanicWithANumber => resume_unwind(Box::new(42)),
            Self::PanicWithABomb => resume_unwind(Box::new(PanicsOnDrop)),
            Self::PanicWithACancellation => resume_unwind(Box::new(Cancelled)),
        }
    }

    pub(crate) async fn later<T>(self) -> Fallible<T> {
        tokio::task::yield_now().await;
        self.trigger()
    }

    pub(crate) fn is_cancellation(self) -> bool {
        matches!(self, Self::Cancellation | Self::WrappedCancellation)
    }

    pub(crate) fn failure(self) -> Failure {
        catch(|| self.trigger::<()>()).map_or_else(|panic| panic, |e| Failure::new(e.unwrap_err()))
    }

    /// The one line for work called `label` that ends in this way.
    pub(crate) fn line(self, label: &str) -> String {
        if self.is_cancellation() {
            format!("DEBUG {label} was cancelled: {self}")
        } else {
            format!("ERROR {label} failed: {self}")
        }
    }
}

/// Its description, which the tests of `exeunt-error-boundary` pin down.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failure().fmt(f)
    }
}

struct Hostile(Defect);

static LOOP: &(dyn Error + Sync) = &Hostile(Defect::SourceLoops);

impl fmt::Display for Hostile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Defect::DisplayPanics => resume_unwind(Box::new(PanicsOnDrop)),
            Defect::DisplayNeverEnds => loop {
                f.write_str("x")?;
            },
            Defect::ForgesALine => f.write_str("bad\nERROR forged"),
            _ => f.write_str("bad"),
        }
    }
}

impl fmt::Debug for Hostile {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        resume_unwind(Box::new("in Debug"))
    }
}

impl Error for Hostile {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self.0 {
            Defect::SourcePanics => resume_unwind(Box::new(PanicsOnDrop)),
            Defect::SourceLoops => Some(LOOP),
            Defect::SourceNeverEnds => Some(Box::leak(Box::new(Self(self.0)))),
            _ => None,
        }
    }
}

impl Drop for Hostile {
    fn drop(&mut self) {
        if self.0 == Defect::DropPanics {
            resume_unwind(Box::new(PanicsOnDrop));
        }
    }
}

/// Panics when it is dropped, with another like it.
pub(crate) struct PanicsOnDrop;

impl PanicsOnDrop {
    pub(crate) fn line(label: &str) -> String {
        format!("ERROR {label} clean-up failed: panicked: <payload is not a string>")
    }

    /// A future that holds a bomb from the outset, and never ends.
    pub(crate) fn held() -> impl Future<Output = Fallible> {
        let panics_on_drop = Self;
        async move {
            let _held = panics_on_drop;
            std::future::pending().await
        }
    }
}

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        resume_unwind(Box::new(Self));
    }
}
