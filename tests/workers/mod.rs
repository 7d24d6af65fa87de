//! Running a worker, leaving, and coming back to its true exit.

mod bad_input;
mod endings;
mod faults;
mod foreground;
mod identity;
mod inheritance;
mod job;
mod kills;
mod limits;
mod lingering;
mod logs;
mod missing;
mod names;
mod output;
mod retention;
mod stopping;
mod successors;
mod surroundings;
mod systemd;
mod unseen;
mod usage;
