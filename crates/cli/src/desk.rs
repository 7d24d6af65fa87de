//! The user, as the links to other hosts see them: told of each loss, and asked for the terminal.

use std::fs::File;
use std::sync::Arc;

use async_trait::async_trait;
use exeunt_relay::{Attendant, Notice};
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use crate::out::Out;

#[derive(Debug, Default)]
pub(crate) struct Desk {
    /// Hosts that are reached in parallel prompt one after the other.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[async_trait]
impl Attendant for Desk {
    fn notice(&self, host: &str, notice: Notice) {
        Out::new(false).note(format_args!("{host}: {notice}"));
    }

    async fn lend_terminal(&self) -> Option<Box<dyn Send>> {
        let turn = Arc::clone(&self.turn).lock_owned().await;
        // A prompt would stop a background job, which to a script is a hang.
        let is_ours = tcgetpgrp(File::open("/dev/tty").ok()?).ok()? == getpgrp();
        is_ours.then(|| Box::new(turn) as _)
    }
}
