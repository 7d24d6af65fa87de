//! The shell around the state: it starts the work that the state asks for, and brings back each outcome.

mod cards;
mod conversations;
mod hosts;
mod output;
mod requests;
mod tasks;
mod workers;
mod writes;

use std::ops::Deref;
use std::sync::Arc;

use exeunt_attach::{TaskId, Tasks};
use exeunt_client::{Client, TaskRef};
use exeunt_detached::{BoxError, Cancel, Cancelled, Failure, Handlers, Runner, SingleFlight};
use exeunt_host::{Host, Input};
use exeunt_recovery::HostName;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use self::conversations::Conversations;
use self::tasks::Followed;
use crate::state::{Effect, Located, Request, State, Tone, Watch};
use crate::tty::SharedTty;
use crate::{Editor, Surroundings};

/// The most keys that wait for a slow host.
const MAX_TYPED: usize = 4096;

type Typed = (Located, Input);

pub(crate) struct Services {
    pub client: Client,
    /// The client's, for reading and for waiting under a hold.
    pub tasks: Tasks,
    pub surroundings: Box<dyn Surroundings>,
    pub editor: Option<Editor>,
}

#[derive(Clone)]
pub(crate) struct Shell(Arc<Shared>);

pub(crate) struct Shared {
    pub services: Services,
    pub tty: SharedTty,
    runner: Runner,
    /// Never held across an await, nor while work is started.
    state: Mutex<State>,
    changed: Notify,
    conversations: Conversations,
    watched: watch::Sender<Option<Watch>>,
    followed: watch::Sender<Option<Followed>>,
    refreshes: watch::Sender<()>,
    /// What is typed into previews, in order. The receiver is taken at the start.
    typed: (mpsc::Sender<Typed>, Mutex<Option<mpsc::Receiver<Typed>>>),
    tty_in_use: SingleFlight,
    saving: tokio::sync::Mutex<()>,
}

impl Deref for Shell {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Shell {
    pub(crate) fn new(runner: Runner, mut services: Services, tty: SharedTty) -> Self {
        Self(Arc::new_cyclic(|shared: &std::sync::Weak<Shared>| {
            let (shared, warned) = (shared.clone(), shared.clone());
            services.client = services.client.on_warning(move |warning| {
                if let Some(shell) = warned.upgrade().map(Self) {
                    shell.update(|state| state.notify(Tone::Doubt, warning));
                }
            });
            let tell_user = move |label: &str, fault: &Failure| {
                if let Some(shell) = shared.upgrade().map(Self) {
                    shell.update(|state| state.failed(&format!("cannot {label}"), fault));
                }
            };
            let hosts = services.client.hosts().names().map(|name| HostName::new(name.as_str()));
            let mut state = State::new(hosts);
            state.turns_outlive_exit = services.tasks.turns_outlive_waits();
            state.can_attach = services.surroundings.detach_key().is_some();
            let (typed, untaken) = mpsc::channel(MAX_TYPED);
            Shared {
                typed: (typed, Mutex::new(Some(untaken))),
                state: Mutex::new(state),
                runner: runner.with_notifier(tell_user),
                services,
                tty,
                changed: Notify::new(),
                conversations: Conversations::new(),
                watched: watch::Sender::default(),
                followed: watch::Sender::default(),
                refreshes: watch::Sender::default(),
                tty_in_use: SingleFlight::new(),
                saving: tokio::sync::Mutex::default(),
            }
        }))
    }

    pub(crate) fn start(&self, opening: Option<TaskRef>) {
        self.detach("run `notify`", async |shell: Shell| {
            match shell.services.client.notify_for_remote_hosts().await {}
        });
        self.pass_on_typing();
        self.follow_hosts();
        self.follow_output();
        self.follow_tasks();
        self.follow_transcript();
        self.recall_draft();
        self.update(|state| {
            state.forest.opening.clone_from(&opening);
            opening.map(|task| state.request(Request::Switch(task.id)))
        });
    }

    /// How many rows need the user, and whether one has come to since this was last asked.
    pub(crate) fn alert(&self) -> (usize, bool) {
        let overview = &mut self.state.lock().overview;
        (overview.needy.len(), std::mem::take(&mut overview.rings))
    }

    fn locate(&self, task: TaskId) -> TaskRef {
        self.read(|state| state.forest.locate(task))
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.state.lock())
    }

    /// Changes the state, and starts whatever that calls for.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let (result, effects) = (change(&mut state), state.settle());
        publish(&self.watched, state.watch());
        publish(&self.followed, Followed::of(&state));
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
            Effect::Act(action, entry) => self.act(action, *entry),
            Effect::Attach(at) => self.attach(at),
            Effect::Sweep(dispatch) => self.sweep(*dispatch),
            Effect::LogIn(host) => self.log_in(host),
            Effect::Refresh => self.refresh(),
            Effect::Suspend => self.suspend(),
            Effect::Edit => match &self.services.editor {
                Some(editor) => editor.launch(self),
                None => self.update(|state| state.notify(Tone::Bad, "this console has no editor")),
            },
            Effect::Write(id) => self.write(id),
            Effect::Run(id) => self.run_card(id),
            Effect::Request(operation, request) => self.request(operation, request),
            Effect::Answer(question, response) => self.answer(question, response),
            Effect::Interrupt(task) => self.interrupt(task),
            Effect::Cancel(task) => self.cancel(task),
            Effect::Retry(task) => self.retry(task),
            Effect::Resume(task) => self.resume(task),
            Effect::Diff(of) => {
                let reading =
                    async move |shell: Shell| Ok(shell.services.client.diff(&of, false).await?);
                self.run_cancellable("read a diff", reading, State::show_diff);
            }
            Effect::Type(at, input) => {
                if self.typed.0.try_send((at, input)).is_err() {
                    self.update(|state| {
                        state.notify(Tone::Bad, "the worker is not taking keys, and one was lost")
                    });
                }
            }
            Effect::All(effects) => effects.into_iter().for_each(|effect| self.perform(effect)),
            Effect::Forget(tasks) => self.forget(tasks),
            Effect::Drive(task, conversation) => self.drive(task, conversation),
            Effect::ParkOthers => self.park_others(),
            Effect::Close => self.update(State::close),
            Effect::SaveModel => {
                self.runner.run_detached("save the model", |_| self.clone().save_models());
            }
        }
    }

    /// Starts work that has no result, and that the exit cuts short. The user is told if it fails.
    fn detach<J: Job<()>>(&self, label: &'static str, work: impl FnOnce(Self) -> J) {
        self.runner.run_detached(label, |cancel| unless_cancelled(cancel, work(self.clone())));
    }

    /// Starts work that the exit cuts short. `on_outcome` gets its outcome, whatever that is.
    fn run_cancellable<T: 'static, J: Job<T>>(
        &self,
        label: &'static str,
        work: impl FnOnce(Self) -> J,
        on_outcome: impl Callback<T>,
    ) {
        let (work, handlers) = (work(self.clone()), self.handlers(label, on_outcome));
        self.runner.run_owned(label, |cancel| unless_cancelled(cancel, work), handlers);
    }

    /// Like [`run_cancellable`](Self::run_cancellable), for work that the exit waits for: cut short, its outcome would be unknown.
    fn run_to_completion<T: 'static, J: Job<T>>(
        &self,
        label: &'static str,
        work: impl FnOnce(Self) -> J,
        on_outcome: impl Callback<T>,
    ) {
        self.runner.run_owned(label, |_| work(self.clone()), self.handlers(label, on_outcome));
    }

    pub(crate) fn handlers<T: 'static>(
        &self,
        label: &'static str,
        on_outcome: impl Callback<T>,
    ) -> Handlers<T> {
        let (shell, on_outcome) = (self.clone(), Arc::new(Mutex::new(Some(on_outcome))));
        let report = move |outcome: Result<T, Failure>| {
            let on_outcome = on_outcome.lock().take();
            shell.update(|state| match (on_outcome, outcome) {
                (Some(on_outcome), outcome) => on_outcome(state, outcome),
                // The callback itself has failed.
                (None, Err(fault)) => state.failed(&format!("cannot {label}"), &fault),
                (None, Ok(_)) => {}
            });
        };
        let (result, cancel) = (report.clone(), report.clone());
        Handlers::on_result(move |value| result(Ok(value)))
            .on_cancel(move || cancel(Err(Failure::new(Cancelled))))
            .on_error(move |fault| report(Err(fault)))
    }

    fn host(&self, name: &HostName) -> Result<Arc<dyn Host>, BoxError> {
        Ok(self.services.client.hosts().get(Some(&name.as_str().parse()?))?)
    }
}

trait Job<T>: Future<Output = Result<T, BoxError>> + Send + 'static {}
impl<T, F: Future<Output = Result<T, BoxError>> + Send + 'static> Job<T> for F {}

pub(crate) trait Callback<T>:
    FnOnce(&mut State, Result<T, Failure>) + Send + 'static
{
}
impl<T, F: FnOnce(&mut State, Result<T, Failure>) + Send + 'static> Callback<T> for F {}

async fn unless_cancelled<T>(cancel: Cancel, work: impl Job<T>) -> Result<T, BoxError> {
    tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Cancelled.into()),
        outcome = work => outcome,
    }
}

fn publish<T: PartialEq>(channel: &watch::Sender<T>, value: T) {
    channel.send_if_modified(|held| {
        let last = std::mem::replace(held, value);
        last != *held
    });
}
