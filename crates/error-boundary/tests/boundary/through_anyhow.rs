//! Errors that have been through `anyhow` on their way to a failure.

use std::io;

use anyhow::anyhow;
use exeunt_error_boundary::{Failure, catch, find_cause};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("status {0}")]
struct Status(u16);

#[test]
fn an_error_keeps_its_type_through_anyhow() {
    for (error, text) in [
        (anyhow!(Status(418)), "status 418"),
        (anyhow!(Status(418)).context("fetch").context("sync"), "sync: fetch: status 418"),
        (anyhow!(Failure::new(Status(418))), "status 418"),
        (anyhow!(Failure::new(anyhow!(Status(418)))).context("fetch"), "fetch: status 418"),
    ] {
        let failure = Failure::new(error);
        assert_eq!(failure.downcast_ref(), Some(&Status(418)), "{text}");
        assert_eq!(find_cause(&failure), Some(&Status(418)), "{text}");
        let failure = failure.downcast::<io::Error>().unwrap_err();
        assert_eq!(failure.to_string(), text);
        assert_eq!(failure.downcast::<Status>().unwrap(), Status(418));
    }
}

#[test]
fn the_box_that_is_taken_out_holds_the_original() {
    let error = Failure::new(anyhow!(Status(404))).into_error().unwrap();
    assert_eq!(error.downcast_ref(), Some(&Status(404)));
}

#[test]
fn a_panic_stays_a_panic_through_anyhow() {
    let panic = catch(|| std::panic::resume_unwind(Box::new("boom"))).unwrap_err();
    assert!(Failure::new(anyhow!(panic)).is_panic());
}

#[test]
fn borrowed_text_is_still_an_error() {
    let text = String::from("not static");
    assert_eq!(Failure::new(text.as_str()).to_string(), text);
}
