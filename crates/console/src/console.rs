//! Putting a console together, and running it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

use exeunt_attach::{TaskId, Tasks};
use exeunt_detached::{Failure, Owner, guarded};
use exeunt_host::Host;
use exeunt_recovery::HostName;

use crate::flows::{Ports, Shell};
use crate::front::Front;
use crate::surroundings::Bare;
use crate::tty::Stage;
use crate::{Editor, Farewell, LOCAL, Surroundings, exit};

/// A console that has yet to run.
#[must_use]
pub struct Console {
    owner: Owner,
    ports: Ports,
    opening: Option<TaskId>,
}

/// The console did not start, and the terminal is untouched.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Standard input or standard output is something else.
    #[error("the console needs a terminal")]
    NoTerminal,
    /// The terminal or the signals could not be set up.
    #[error("cannot set up the terminal")]
    Terminal(#[from] io::Error),
}

impl Console {
    /// A console for this machine, whose host it calls `local`.
    ///
    /// All its work is started through `owner`, which it retires at the exit.
    pub fn new(owner: Owner, local: Arc<dyn Host>, tasks: Tasks) -> Self {
        let hosts = BTreeMap::from([(HostName::new(LOCAL), local)]);
        let ports = Ports { hosts, tasks, surroundings: Box::new(Bare), editor: None };
        Self { owner, ports, opening: None }
    }

    /// Adds another host. Its workers are unverifiable from when a request to it fails until it
    /// answers again, so it should fail when its link does, rather than wait for a new one.
    pub fn host(mut self, name: HostName, host: Arc<dyn Host>) -> Self {
        self.ports.hosts.insert(name, host);
        self
    }

    /// Gives it a ledger, agents, settings and a way to attach.
    pub fn surroundings(mut self, surroundings: impl Surroundings) -> Self {
        self.ports.surroundings = Box::new(surroundings);
        self
    }

    /// Says what Ctrl-G does.
    pub fn editor(mut self, editor: Editor) -> Self {
        self.ports.editor = Some(editor);
        self
    }

    /// Begins in that task's conversation, instead of the overview.
    pub fn open(self, task: TaskId) -> Self {
        Self { opening: Some(task), ..self }
    }

    /// Runs until the user leaves, a signal comes, or the console fails or panics. Whichever it is,
    /// the terminal is restored and the console's work retired. Workers go on. So does an agent's turn,
    /// if the tasks have a [`Background`](exeunt_attach::Background) that serves every wait.
    pub async fn run(self) -> Result<Farewell, Error> {
        let stage = Stage::open()?.ok_or(Error::NoTerminal)?;
        let mut front = Front::new()?;
        let shell = Shell::new(self.owner.runner(), self.ports, stage);
        let ended = guarded("run the console", async {
            shell.start(self.opening);
            front.run(&shell).await.map_err(Failure::new)
        });
        let ended = ended.await;
        Ok(exit::retire(shell, self.owner, ended).await)
    }
}

impl fmt::Debug for Console {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Console").field("hosts", &self.ports.hosts.keys()).finish_non_exhaustive()
    }
}
