//! Putting a console together, and running it.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use exeunt_attach::{Plan, Tasks};
use exeunt_client::{Client, Hosts, Launch, Target, TaskRef, TaskRequest};
use exeunt_detached::{BoxError, Owner, guarded};
use exeunt_host::Host;

use crate::event_loop::EventLoop;
use crate::flows::{Services, Shell};
use crate::tty::SharedTty;
use crate::{Editor, Farewell, editor, exit};

/// A console that has yet to run.
#[derive(derive_more::Debug)]
#[debug("Console {{ client: {client:?}, .. }}")]
#[must_use]
pub struct Console {
    owner: Owner,
    client: Client,
    surroundings: Box<dyn Surroundings>,
    editor: Option<Editor>,
    opening: Option<TaskRef>,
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
    /// The client's hosts or tasks could not be opened.
    #[error(transparent)]
    Client(#[from] exeunt_client::Error),
}

/// What only the program that runs a console can do for it.
///
/// Every method has a default, with which the console does without that part.
#[async_trait]
pub trait Surroundings: Send + Sync + 'static {
    /// The key that ends an [`attach`](Self::attach), as a person would write it. Without one,
    /// attaching is not offered.
    fn detach_key(&self) -> Option<String> {
        None
    }

    /// Joins a worker's terminal, and says in a few words how that ended. The console has left the
    /// user's terminal as it found it, and neither reads nor writes it meanwhile.
    async fn attach(&self, _worker: &Target) -> Result<String, BoxError> {
        Err("this console cannot attach".into())
    }

    /// The plan for a new conversation, from the words after `/new`. With no words it is the
    /// default, if there is one.
    async fn plan(&self, _words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        Ok(None)
    }

    /// As [`plan`](Self::plan), with the name, host, directory, worktree and group of the first task.
    async fn task(&self, words: Vec<String>) -> Result<Option<(Plan, TaskRequest)>, BoxError> {
        Ok(self.plan(words).await?.map(|plan| (plan, TaskRequest::default())))
    }

    /// The worker to start for the words after `/run`. By default they are its command.
    async fn launch(&self, words: Vec<String>) -> Result<Launch, BoxError> {
        Ok(Launch::new(words))
    }
}

struct NoSurroundings;

impl Surroundings for NoSurroundings {}

impl Console {
    /// A console for the client's hosts, ledger and tasks.
    ///
    /// All its work is started through `owner`, which it retires at the exit.
    pub fn of_client(owner: Owner, client: &Client) -> Self {
        let (client, surroundings) = (client.clone(), Box::new(NoSurroundings));
        Self { owner, client, surroundings, editor: None, opening: None }
    }

    /// A console for one host, which it calls `local`, and for tasks with executors of your own.
    pub fn new(owner: Owner, local: Arc<dyn Host>, tasks: Tasks) -> Self {
        Self::of_client(owner, &Client::new(Hosts::new(local), tasks))
    }

    /// Gives it agents, and a way to attach.
    pub fn surroundings(self, surroundings: impl Surroundings) -> Self {
        Self { surroundings: Box::new(surroundings), ..self }
    }

    /// Says what Ctrl-G does.
    pub fn editor(self, editor: Editor) -> Self {
        Self { editor: Some(editor), ..self }
    }

    /// Has Ctrl-G open `$VISUAL`, `$EDITOR` or `vi`.
    pub fn users_editor(self) -> Self {
        let editor = Editor::new(self.owner.runner(), editor::in_users_editor);
        self.editor(editor)
    }

    /// Begins in that task's conversation, instead of the overview.
    pub fn open(self, task: impl Into<TaskRef>) -> Self {
        Self { opening: Some(task.into()), ..self }
    }

    /// Runs until the user leaves, a signal comes, or the console fails or panics. Whichever it is,
    /// the terminal is restored and the console's work retired. Workers go on. So does an agent's turn,
    /// if the tasks have a [`Background`](exeunt_attach::Background) that serves every wait.
    pub async fn run(self) -> Result<Farewell, Error> {
        let client = self.client.for_monitoring()?;
        let tasks = client.tasks().await?.clone();
        let services =
            Services { client, tasks, surroundings: self.surroundings, editor: self.editor };
        let tty = SharedTty::open()?.ok_or(Error::NoTerminal)?;
        let mut event_loop = EventLoop::new()?;
        let shell = Shell::new(self.owner.runner(), services, tty);
        let ended = guarded("run the console", async {
            shell.start(self.opening);
            event_loop.run(&shell).await
        });
        let ended = ended.await;
        Ok(exit::retire(shell, self.owner, ended).await)
    }
}
