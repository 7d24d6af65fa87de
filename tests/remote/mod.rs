//! Workers on another machine, through a real `ssh` and a real `sshd`.

mod settings;
mod verbs;
