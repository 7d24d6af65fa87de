//! Running a worker, leaving, and coming back to its true exit.

mod endings;
