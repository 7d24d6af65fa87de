//! A carrier for any error or panic payload.

use std::any::Any;
use std::error::Error;
use std::{fmt, mem};

use parking_lot::Mutex;

use crate::cast::as_anyhow;
use crate::{Description, catch, describe};

/// Any error that can cross threads. Strings and `anyhow::Error` convert into it too.
pub type BoxError = Box<dyn Error + Send + Sync>;

type Payload = Box<dyn Any + Send>;

/// A destructor can panic with a payload whose destructor panics too. After this many, the last
/// payload is leaked.
const MAX_DROPS: usize = 8;

/// An error or a panic's payload, unchanged, in a form that is safe to format and to drop.
///
/// `Display` and `Debug` both give the [description](describe) of the whole chain. For that reason
/// `source` is `None`: a reporter that walks sources neither repeats the chain nor gets caught in a
/// looping one. Reach the original with [`downcast_ref`](Self::downcast_ref),
/// [`into_error`](Self::into_error), [`into_panic`](Self::into_panic) or
/// [`find_cause`](crate::find_cause).
///
/// If the original's destructor panics when the `Failure` is dropped, the panic stops there.
pub struct Failure(Box<Cause>);

enum Cause {
    Error(BoxError),
    /// Kept as it is, since its `BoxError` has a private type that nothing can be downcast from.
    Anyhow(anyhow::Error),
    /// A payload need not be `Sync`. The lock makes it so.
    Panic {
        payload: Mutex<Payload>,
        location: Option<String>,
    },
    /// The original has been moved out, and the failure is being dropped.
    Taken,
}

impl Failure {
    /// Carries an error. Given a `Failure`, it returns that one, so a panic stays a panic.
    pub fn new(error: impl Into<BoxError>) -> Self {
        match as_anyhow(error) {
            Ok(error) => Self::from_anyhow(error),
            Err(error) => Self::from_error(error),
        }
    }

    fn from_anyhow(error: anyhow::Error) -> Self {
        // This asks about the outermost error alone. `anyhow`'s own `is` looks under a context too.
        if (*error).is::<Self>() {
            return Self::from_error(error.reallocate_into_boxed_dyn_error_without_backtrace());
        }
        Self(Box::new(Cause::Anyhow(error)))
    }

    fn from_error(error: impl Into<BoxError>) -> Self {
        match catch(|| error.into()).map(|error| error.downcast::<Self>()) {
            Ok(Ok(failure)) => *failure,
            Ok(Err(error)) => Self(Box::new(Cause::Error(error))),
            Err(panic) => panic,
        }
    }

    /// Carries the payload that `catch_unwind` or a thread's `join` returned.
    pub fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        Self::panicked(payload, None)
    }

    pub(crate) fn panicked(payload: Payload, location: Option<String>) -> Self {
        Self(Box::new(Cause::Panic { payload: Mutex::new(payload), location }))
    }

    /// Whether this is a panic rather than an error.
    pub fn is_panic(&self) -> bool {
        matches!(*self.0, Cause::Panic { .. })
    }

    /// The original error, unless this is a panic.
    pub fn error(&self) -> Option<&(dyn Error + 'static)> {
        match &*self.0 {
            Cause::Error(error) => Some(&**error),
            Cause::Anyhow(error) => Some(&**error),
            Cause::Panic { .. } | Cause::Taken => None,
        }
    }

    /// The original error, if it is an `E`. Its sources are not searched, but an `anyhow::Error`
    /// is searched as `anyhow` does it: the `E` may be under any number of contexts.
    pub fn downcast_ref<E: Error + Send + Sync + 'static>(&self) -> Option<&E> {
        match &*self.0 {
            Cause::Anyhow(error) => {
                error.downcast_ref().or_else(|| error.downcast_ref::<Self>()?.downcast_ref())
            }
            Cause::Error(_) | Cause::Panic { .. } | Cause::Taken => self.error()?.downcast_ref(),
        }
    }

    /// Takes out the error that [`downcast_ref`](Self::downcast_ref) finds, or gives the failure back.
    pub fn downcast<E: Error + Send + Sync + 'static>(mut self) -> Result<E, Self> {
        if self.downcast_ref::<E>().is_none() {
            return Err(self);
        }
        match self.take() {
            Cause::Error(error) => error.downcast().map(|error| *error).map_err(Self::new),
            Cause::Anyhow(error) => (error.downcast())
                .or_else(|error| error.downcast::<Self>().map_err(Self::new)?.downcast()),
            other => Err(Self(Box::new(other))),
        }
    }

    /// Takes out the original error, or gives a panic back. An `anyhow::Error` loses its backtrace.
    pub fn into_error(mut self) -> Result<BoxError, Self> {
        match self.take() {
            Cause::Error(error) => Ok(error),
            Cause::Anyhow(error) => Ok(error.reallocate_into_boxed_dyn_error_without_backtrace()),
            other => Err(Self(Box::new(other))),
        }
    }

    /// Takes out the original payload, to downcast or to resume, or gives an error back.
    pub fn into_panic(mut self) -> Result<Box<dyn Any + Send>, Self> {
        match self.take() {
            Cause::Panic { payload, .. } => Ok(payload.into_inner()),
            other => Err(Self(Box::new(other))),
        }
    }

    pub(crate) fn describe_panic(&self) -> Option<Description> {
        let Cause::Panic { payload, location } = &*self.0 else { return None };
        Some(Description::of_panic(&**payload.lock(), location.as_deref()))
    }

    fn take(&mut self) -> Cause {
        mem::replace(&mut self.0, Cause::Taken)
    }
}

impl Drop for Failure {
    fn drop(&mut self) {
        let mut cause = self.take();
        for _ in 0..MAX_DROPS {
            match catch(move || drop(cause)) {
                Ok(()) => return,
                Err(mut panic) => cause = panic.take(),
            }
        }
        mem::forget(cause);
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(self).fmt(f)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Failure").field(&describe(self).as_str()).finish()
    }
}

impl Error for Failure {}
