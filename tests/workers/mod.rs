//! Running a worker, leaving, and coming back to its true exit.

mod bad_input;
mod endings;
mod faults;
mod foreground;
mod identity;
mod inheritance;
mod limits;
mod logs;
mod missing;
mod names;
mod retention;
mod stopping;
mod surroundings;
