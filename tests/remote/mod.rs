//! Workers on another machine, through a real `ssh` and a real `sshd`.

mod accounts;
mod install;
mod outages;
mod passwords;
mod pools;
mod prompts;
mod settings;
mod ssh_config;
mod tasks;
mod terminal;
mod verbs;
