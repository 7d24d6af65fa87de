//! What a newcomer meets first: the help, the manual and the doctor.

mod doctor;
mod help;
mod manual;
mod progress;
mod usage;
