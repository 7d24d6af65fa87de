//! Faults that are dealt on purpose and in turn. `cargo xtask chaos` deals them at random.

mod garbage;
mod limits;
mod mutation;
mod power_cuts;
mod running_out;
mod saboteur;
mod writes;
