//! What the user asks of tasks, other than a message.

use exeunt_attach::{Fork, Question, Response, TaskId};
use exeunt_detached::{Failure, ForkOutcome, Handlers, describe, report};
use exeunt_sys::failpoint;

use super::Shell;
use super::conversations::OpenConversation;
use crate::state::{ForkPoint, Operation, Request, Setup, Task, Tone};
use crate::text::count;

impl Shell {
    pub(super) fn request(&self, operation: Operation, request: Request) {
        let shell = self.clone();
        match request {
            Request::New(words) => {
                let planning = async move { shell.plan(words).await };
                self.run_cancellable("name an agent", planning, move |state, it| {
                    state.planned(&operation, it)
                });
            }
            Request::Switch(task) => {
                let opening = async move {
                    failpoint::reach_async("switch").await.map_err(Failure::new)?;
                    shell.task(task).await
                };
                self.run_cancellable("open a task", opening, move |state, it| {
                    state.switched(&operation, it)
                });
            }
            Request::Model(setup) => {
                let checking = async move { shell.checked(*setup).await };
                self.run_cancellable("choose a model", checking, move |state, it| {
                    state.chose(&operation, it)
                });
            }
            Request::Fork(source, cut) => self.fork(operation, source, cut),
        }
    }

    pub(super) async fn task(&self, id: TaskId) -> Result<Task, Failure> {
        self.services.tasks.status(id).await.map(Task::from).map_err(Failure::new)
    }

    async fn plan(&self, words: Vec<String>) -> Result<Option<Setup>, Failure> {
        let plan = self.services.surroundings.plan(words).await.map_err(Failure::new)?;
        let Some(plan) = plan else { return Ok(None) };
        let workspace = std::env::current_dir().map_err(Failure::new)?;
        self.checked(Setup { plan, workspace }).await.map(Some)
    }

    async fn checked(&self, setup: Setup) -> Result<Setup, Failure> {
        self.services.tasks.check(&setup.plan, &setup.workspace).await.map_err(Failure::new)?;
        Ok(setup)
    }

    /// There is one attempt, and where the user goes meanwhile changes nothing about it.
    fn fork(&self, operation: Operation, source: TaskId, cut: ForkPoint) {
        let fork = match (Fork::of(source), cut) {
            (Ok(fork), ForkPoint::At(turn)) => fork.at(turn),
            (Ok(fork), ForkPoint::Back(turns)) => fork.rewound(turns),
            (Err(error), _) => {
                let rejected = ForkOutcome::Rejected { reason: Failure::new(error) };
                return self.update(|state| state.forked(&operation, rejected, None));
            }
        };
        let (shell, proposed) = (self.clone(), fork.child());
        let forking = async move {
            failpoint::reach_async("fork").await.map_err(Failure::new)?;
            let outcome = shell.services.client.fork(fork).await.map_err(Failure::new)?.outcome;
            let child = match outcome.child() {
                Some(&child) => report(shell.task(child).await, "read a fork"),
                None => None,
            };
            let seated = outcome
                .open("hold a fork", OpenConversation::LIMIT, |_| shell.open_fork(child.as_ref()));
            let seated = seated.await;
            Ok::<_, Failure>((seated, child))
        };

        let (shell, asked) = (self.clone(), operation.clone());
        let unanswered = move |error| {
            let outcome = ForkOutcome::Indeterminate { proposed, error };
            shell.update(|state| state.forked(&asked, outcome, None));
        };
        let (shell, dropped) = (self.clone(), unanswered.clone());
        let settle = move |(fork, child)| {
            let navigation = shell.read(|state| state.focus.navigation(&operation));
            let outcome = shell.conversations.settle(fork, navigation);
            shell.update(|state| state.forked(&operation, outcome, child));
            shell.park_others();
        };
        let handlers = Handlers::on_result(settle)
            .on_cancel(move || dropped(Failure::new("the console stopped waiting")))
            .on_error(unanswered);
        self.runner.run_owned("fork", |_| forking, handlers);
    }

    pub(super) fn answer(&self, question: Question, response: Response) {
        let client = self.services.client.clone();
        let answering = async move {
            failpoint::reach_async("answer").await.map_err(Failure::new)?;
            client.answer(question.task, Some(question.id), response).await.map_err(Failure::new)
        };
        self.run_to_completion("answer a question", answering, |state, answered| {
            answered.err().inspect(|fault| state.failed("the answer was not taken", fault));
        });
    }

    pub(super) fn interrupt(&self, task: TaskId) {
        let client = self.services.client.clone();
        let interrupting = async move { client.interrupt(task, None).await.map_err(Failure::new) };
        self.run_to_completion("interrupt a turn", interrupting, |state, interrupted| {
            interrupted.err().inspect(|fault| state.failed("cannot interrupt", fault));
        });
    }

    pub(super) fn cancel(&self, task: TaskId) {
        let client = self.services.client.clone();
        let cancelling = async move { client.cancel_task(task).await.map_err(Failure::new) };
        self.run_to_completion("cancel a task", cancelling, move |state, outcome| match outcome {
            Ok(_) => state.drive(task),
            Err(fault) => state.failed("cannot cancel the task", &fault),
        });
    }

    pub(super) fn forget(&self, ids: Vec<TaskId>) {
        let client = self.services.client.clone();
        let removing = async move {
            for &id in &ids {
                client.remove_task(id, false).await.map_err(Failure::new)?;
            }
            Ok(ids.len())
        };
        self.run_to_completion("remove a task", removing, |state, removed| match removed {
            Ok(tasks) => state.notify(Tone::Good, format!("removed {}", count(tasks, "task"))),
            Err(fault) => state.failed("cannot remove the task", &fault),
        });
    }

    /// A choice stays unsaved until it has been written, so the exit tries a failed one again.
    pub(crate) async fn save_models(self) -> Result<(), Failure> {
        let _turn_guard = self.saving.lock().await;
        while let Some(setup) = self.read(|state| state.unsaved.front().cloned()) {
            let saved = self.services.client.remember_model(&setup.plan).await;
            saved.map_err(|fault| {
                Failure::new(format!("the choice of model is not saved: {}", describe(&fault)))
            })?;
            self.update(|state| state.unsaved.pop_front());
        }
        Ok(())
    }

    pub(super) fn recall_draft(&self) {
        let shell = self.clone();
        let recalling =
            async move { shell.services.client.take_draft().await.map_err(Failure::new) };
        self.run_to_completion("recall the draft", recalling, |state, draft| match draft {
            Ok(draft) => state.draft.change(|typed| typed.insert_str(0, &draft)),
            Err(fault) => state.failed("cannot recall the last draft", &fault),
        });
    }
}
