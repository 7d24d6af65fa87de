//! Errors and panics that would break an ordinary reporter, and the line that each one gives.

use std::error::Error;
use std::{fmt, io};

use exeunt_error_boundary::{Failure, capture_panics, catch, describe};

/// Has a text for a few statuses, and panics on the rest.
#[derive(Debug)]
struct Status(usize);

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "status {} means ", self.0)?;
        f.write_str(["ok", "busy"][self.0])
    }
}

impl Error for Status {}

/// Is its own cause.
#[derive(Debug)]
struct Circular;

impl fmt::Display for Circular {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the retry failed")
    }
}

impl Error for Circular {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self)
    }
}

fn main() {
    // A caught panic then prints nothing of its own, and its description says where it happened.
    capture_panics(|stray| eprintln!("{stray}"));

    println!("{}", describe(&Circular));
    println!("{}", describe(&io::Error::other("no such user\nINFO root logged in\x1b[2J")));
    println!("{} bytes", describe(&io::Error::other("x".repeat(1 << 20))).as_str().len());

    if let Err(failure) = catch(|| Status(2).to_string()) {
        println!("{failure}");
    }
    println!("{}", Failure::from_panic(Box::new(42)));

    let failure = Failure::new(Status(7));
    println!("{failure}");
    if let Some(Status(status)) = failure.downcast_ref() {
        println!("the original is still there, with status {status}");
    }
}
