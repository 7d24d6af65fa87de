//! Walking a source chain that may loop, never end or panic.

use std::error::Error;
use std::{io, iter, ptr};

use crate::{Failure, catch};

/// The most errors of one chain that are looked at.
const MAX_LINKS: usize = 32;

type DynError<'a> = &'a (dyn Error + 'static);

/// Why a walk stopped before the end of its chain.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Cutoff {
    Loops,
    TooLong,
    Panicked,
}

/// As much of a source chain as can be reached safely, outermost first.
pub(crate) struct Chain<'a> {
    pub(crate) links: Vec<DynError<'a>>,
    pub(crate) cutoff: Option<Cutoff>,
}

impl<'a> Chain<'a> {
    pub(crate) fn of(error: DynError<'a>) -> Self {
        let mut links = Vec::<DynError<'a>>::new();
        let mut link = error;
        let cutoff = loop {
            // The vtable is compared too, since an error and its first field share an address.
            // One type can have several vtables, and then the loop is found on its next lap.
            if links.iter().any(|&seen| ptr::eq(seen, link)) {
                break Some(Cutoff::Loops);
            }
            if links.len() == MAX_LINKS {
                break Some(Cutoff::TooLong);
            }
            links.push(link);
            match catch(|| innermost(link).source()) {
                Ok(Some(source)) => link = source,
                Ok(None) => break None,
                Err(_) => break Some(Cutoff::Panicked),
            }
        };
        Self { links, cutoff }
    }
}

/// The link itself, then whatever it holds that `source` would skip.
fn layers(link: DynError<'_>) -> impl Iterator<Item = DynError<'_>> {
    iter::successors(Some(link), |&layer| match layer.downcast_ref::<Failure>() {
        Some(failure) => failure.error(),
        None => Some(layer.downcast_ref::<io::Error>()?.get_ref()? as DynError<'_>),
    })
}

/// The error inside any wrappers.
pub(crate) fn innermost(link: DynError<'_>) -> DynError<'_> {
    layers(link).last().unwrap_or(link)
}

/// Finds the outermost error of type `E` in the source chain of `error`, itself included.
///
/// It looks inside a [`Failure`] and an [`io::Error`], neither of which gives its content as its
/// `source`. The search ends after 32 links, and where the chain loops or a `source` panics.
///
/// ```
/// use std::{fmt, io};
/// use exeunt_error_boundary::{Failure, find_cause};
///
/// let failure = Failure::new(io::Error::other(fmt::Error));
/// assert_eq!(find_cause(&failure), Some(&fmt::Error));
/// ```
pub fn find_cause<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    Chain::of(error).links.into_iter().flat_map(layers).find_map(|layer| layer.downcast_ref())
}
