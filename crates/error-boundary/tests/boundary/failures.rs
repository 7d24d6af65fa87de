//! A `Failure` keeps its original, and is safe to format and to drop.

use std::error::Error;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{fmt, io};

use exeunt_error_boundary::{BoxError, Failure, catch};

use crate::hostile::{self, Hostile};

#[test]
fn the_original_error_survives_being_described() {
    for (error, expected) in hostile::errors() {
        let defect = error.0;
        let original = Box::new(error);
        let address = &raw const *original;
        let failure = Failure::new(original as BoxError);

        assert_eq!(failure.to_string(), expected);
        assert_eq!(format!("{failure:?}"), format!("Failure({expected:?})"));
        assert!(!failure.is_panic());
        assert!(failure.error().unwrap().is::<Hostile>());
        let carried = failure.downcast_ref::<Hostile>().unwrap();
        assert!(carried.0 == defect && std::ptr::eq(carried, address));
    }
}

#[test]
fn an_error_can_be_taken_out_again() {
    let failure = Failure::new(fmt::Error).downcast::<io::Error>().unwrap_err();
    let failure = failure.into_panic().unwrap_err();
    assert_eq!(failure.downcast::<fmt::Error>().unwrap(), fmt::Error);
    assert!(Failure::new(fmt::Error).into_error().unwrap().is::<fmt::Error>());
}

#[test]
fn a_payload_can_be_taken_out_again() {
    let failure = catch(|| resume_unwind(Box::new(42))).unwrap_err();
    assert!(failure.is_panic() && failure.error().is_none());
    let failure = failure.into_error().unwrap_err().downcast::<fmt::Error>().unwrap_err();
    assert_eq!(failure.into_panic().unwrap().downcast_ref(), Some(&42));
}

#[test]
fn a_failure_is_never_wrapped_in_another() {
    assert!(Failure::new(Failure::from_panic(Box::new("oops"))).is_panic());
    assert_eq!(Failure::new(Failure::new(fmt::Error)).downcast_ref(), Some(&fmt::Error));
}

#[test]
fn a_conversion_that_panics_becomes_the_failure() {
    struct Unconvertible;
    impl From<Unconvertible> for BoxError {
        fn from(_: Unconvertible) -> Self {
            panic!("in From")
        }
    }
    assert_eq!(Failure::new(Unconvertible).to_string(), "panicked: in From");
}

#[test]
fn another_reporter_is_kept_out_of_a_hostile_chain() {
    for (error, expected) in hostile::errors() {
        let failure = Failure::new(error);
        assert!(failure.source().is_none());
        assert_eq!(format!("{:#}", anyhow::Error::new(failure)), expected);
    }
}

/// Panics with another like it when dropped, until the count of drops reaches its second field.
struct RepeatedPanic(Arc<AtomicUsize>, usize);

impl Drop for RepeatedPanic {
    fn drop(&mut self) {
        if self.0.fetch_add(1, SeqCst) + 1 < self.1 {
            resume_unwind(Box::new(Self(Arc::clone(&self.0), self.1)));
        }
    }
}

fn count_drops(length: usize) -> usize {
    let drops = Arc::default();
    drop(Failure::from_panic(Box::new(RepeatedPanic(Arc::clone(&drops), length))));
    drops.load(SeqCst)
}

#[test]
fn what_a_destructor_panics_with_is_dropped_too() {
    assert_eq!([1, 3].map(count_drops), [1, 3]);
}

#[test]
fn a_destructor_that_always_panics_again_is_given_up_on() {
    assert_eq!(count_drops(usize::MAX), 8);
}

#[test]
fn a_failure_can_be_dropped_while_another_panic_unwinds() {
    let outer = catch(|| {
        let _held = Failure::from_panic(Box::new(hostile::PanicsOnDrop));
        panic!("outer");
    });
    assert_eq!(outer.unwrap_err().to_string(), "panicked: outer");
}
