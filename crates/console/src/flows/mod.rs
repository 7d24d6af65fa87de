//! The shell around the state: it starts the work that the state asks for, and brings back each outcome.

mod cards;
mod hosts;
mod output;
mod requests;
mod seats;
mod tasks;
mod workers;
mod writes;

use std::ops::Deref;
use std::sync::Arc;

use exeunt_attach::{TaskId, Tasks};
use exeunt_client::Client;
use exeunt_detached::{Cancel, Cancelled, Failure, Handlers, Runner, SingleFlight, Work};
use exeunt_host::Host;
use exeunt_recovery::{Coordinator, HostName};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use self::seats::Seats;
use self::tasks::Reading;
use crate::state::{Effect, Request, State, Tone, Watch};
use crate::tty::Stage;
use crate::{Editor, Surroundings};

pub(crate) struct Ports {
    pub client: Client,
    /// The client's, for reading and for waiting under a hold.
    pub tasks: Tasks,
    pub surroundings: Box<dyn Surroundings>,
    pub editor: Option<Editor>,
}

impl Ports {
    fn host_names(&self) -> impl Iterator<Item = HostName> {
        self.client.hosts().names().map(|name| HostName::new(name.as_str()))
    }
}

#[derive(Clone)]
pub(crate) struct Shell(Arc<Shared>);

pub(crate) struct Shared {
    pub ports: Ports,
    pub stage: Stage,
    runner: Runner,
    /// Never held across an await, nor while work is started.
    state: Mutex<State>,
    changed: Notify,
    seats: Seats,
    watched: watch::Sender<Option<Watch>>,
    followed: watch::Sender<Option<Reading>>,
    refreshes: watch::Sender<()>,
    lending: SingleFlight,
    saving: tokio::sync::Mutex<()>,
}

impl Deref for Shell {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Shell {
    pub(crate) fn new(runner: Runner, mut ports: Ports, stage: Stage) -> Self {
        Self(Arc::new_cyclic(|shared: &std::sync::Weak<Shared>| {
            let (shared, warned) = (shared.clone(), shared.clone());
            ports.client = ports.client.on_warning(move |warning| {
                if let Some(shell) = warned.upgrade().map(Self) {
                    shell.update(|state| state.notify(Tone::Doubt, warning));
                }
            });
            let tell_user = move |label: &str, fault: &Failure| {
                if let Some(shell) = shared.upgrade().map(Self) {
                    shell.update(|state| state.failed(&format!("cannot {label}"), fault));
                }
            };
            let mut state = State::new(ports.host_names());
            state.turns_outlive_exit = ports.tasks.turns_outlive_waits();
            Shared {
                state: Mutex::new(state),
                runner: runner.with_notifier(tell_user),
                ports,
                stage,
                changed: Notify::new(),
                seats: Seats::new(),
                watched: watch::Sender::default(),
                followed: watch::Sender::default(),
                refreshes: watch::Sender::default(),
                lending: SingleFlight::new(),
                saving: tokio::sync::Mutex::default(),
            }
        }))
    }

    pub(crate) fn start(&self, opening: Option<TaskId>) {
        self.follow_hosts();
        self.follow_output();
        self.follow_tasks();
        self.follow_transcript();
        self.recall_draft();
        self.update(|state| opening.map(|task| state.request(Request::Switch(task))));
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    /// Changes the state, and starts whatever that calls for.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, effects) = (change(&mut state), state.settle());
        publish(&self.watched, state.watch());
        publish(&self.followed, Reading::of(&state));
        drop(state);
        effects.into_iter().for_each(|effect| self.perform(effect));
        self.changed.notify_one();
        result
    }

    /// Lends the state to the view. Every change so far is then accounted for.
    pub(crate) fn draw<T>(&self, draw: impl FnOnce(&mut State) -> T) -> T {
        self.changed().now_or_never();
        draw(&mut self.state.lock())
    }

    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }

    fn perform(&self, effect: Effect) {
        match effect {
            Effect::Act(deed, entry) => self.act(deed, *entry),
            Effect::Attach(at) => self.attach(at),
            Effect::Sweep(dispatch) => self.sweep(*dispatch),
            Effect::LogIn(host) => self.log_in(host),
            Effect::Refresh => self.refresh(),
            Effect::Suspend => self.suspend(),
            Effect::Edit => match &self.ports.editor {
                Some(editor) => editor.launch(self),
                None => self.update(|state| state.notify(Tone::Bad, "this console has no editor")),
            },
            Effect::Write(id) => self.write(id),
            Effect::Run(id) => self.run_card(id),
            Effect::Request(operation, request) => self.request(operation, request),
            Effect::Answer(question, response) => self.answer(question, response),
            Effect::Interrupt(task) => self.interrupt(task),
            Effect::Cancel(task) => self.cancel(task),
            Effect::Forget(tasks) => self.forget(tasks),
            Effect::Drive(task, conversation) => self.drive(task, conversation),
            Effect::Reseat => self.reseat(),
            Effect::SaveModel => {
                self.runner.run_detached("save the model", |_| self.clone().save_models());
            }
        }
    }

    /// Starts work that has no result, and that the exit cuts short. The user is told if it fails.
    fn detach(&self, label: &'static str, work: impl Flow<()>) {
        self.runner.run_detached(label, |cancel| unless_cancelled(cancel, work));
    }

    /// Starts work that the exit cuts short. `land` gets its outcome, whatever that is.
    fn own<T: 'static>(&self, label: &'static str, work: impl Flow<T>, land: impl Land<T>) -> Work {
        let handlers = self.handlers(label, land);
        self.runner.run_owned(label, |cancel| unless_cancelled(cancel, work), handlers)
    }

    /// Like [`own`](Self::own), for work that the exit waits for: cut short, its fate would be unknown.
    fn see_through<T: 'static>(&self, label: &'static str, work: impl Flow<T>, land: impl Land<T>) {
        self.runner.run_owned(label, |_| work, self.handlers(label, land));
    }

    pub(crate) fn handlers<T: 'static>(
        &self,
        label: &'static str,
        land: impl Land<T>,
    ) -> Handlers<T> {
        let (shell, land) = (self.clone(), Arc::new(Mutex::new(Some(land))));
        let landing = move |outcome: Result<T, Failure>| {
            let land = land.lock().take();
            shell.update(|state| match (land, outcome) {
                (Some(land), outcome) => land(state, outcome),
                // It was the landing itself that failed.
                (None, Err(fault)) => state.failed(&format!("cannot {label}"), &fault),
                (None, Ok(_)) => {}
            });
        };
        let (result, cancel) = (landing.clone(), landing.clone());
        Handlers::on_result(move |value| result(Ok(value)))
            .on_cancel(move || cancel(Err(Failure::new(Cancelled))))
            .on_error(move |fault| landing(Err(fault)))
    }

    fn host(&self, name: &HostName) -> Result<Arc<dyn Host>, Failure> {
        let name = name.as_str().parse().map_err(Failure::new)?;
        self.ports.client.hosts().get(Some(&name)).map_err(Failure::new)
    }

    async fn coordinator(&self) -> Result<Option<Coordinator>, Failure> {
        self.ports.client.coordinator_if_any().await.map_err(Failure::new)
    }
}

trait Flow<T>: Future<Output = Result<T, Failure>> + Send + 'static {}
impl<T, F: Future<Output = Result<T, Failure>> + Send + 'static> Flow<T> for F {}

pub(crate) trait Land<T>: FnOnce(&mut State, Result<T, Failure>) + Send + 'static {}
impl<T, F: FnOnce(&mut State, Result<T, Failure>) + Send + 'static> Land<T> for F {}

async fn unless_cancelled<T>(cancel: Cancel, work: impl Flow<T>) -> Result<T, Failure> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Failure::new(Cancelled)),
        outcome = work => outcome,
    }
}

fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|held| {
        let last = std::mem::replace(held, value);
        last != *held
    });
}
