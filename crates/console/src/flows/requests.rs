//! What the user asks of tasks, other than a message.

use exeunt_attach::{Fork, Question, Response, TaskId};
use exeunt_client::{ForkResult, TaskRequest};
use exeunt_detached::{BoxError, Failure, ForkOutcome, Handlers, describe, report};
use exeunt_sys::failpoint;

use super::Shell;
use super::conversations::OpenConversation;
use crate::state::{ForkPoint, Operation, Request, Setup, Task, Tone};
use crate::text::count;

impl Shell {
    pub(super) fn request(&self, operation: Operation, request: Request) {
        match request {
            Request::New(words) => {
                let planning = async move |shell: Shell| shell.plan(words).await;
                self.run_cancellable("name an agent", planning, move |state, it| {
                    state.planned(&operation, it)
                });
            }
            Request::Run(words) => {
                let starting = async move |shell: Shell| {
                    let launch = shell.services.surroundings.launch(words).await?;
                    Ok(shell.services.client.start(&launch, None).await?.worker)
                };
                self.run_to_completion("start a worker", starting, move |state, it| {
                    state.started(&operation, it)
                });
            }
            Request::Switch(task) => {
                let opening = async move |shell: Shell| {
                    failpoint::reach_async("switch").await?;
                    shell.task(task).await
                };
                self.run_cancellable("open a task", opening, move |state, it| {
                    state.switched(&operation, it)
                });
            }
            Request::Model(setup) => {
                let checking = async move |shell: Shell| shell.checked(*setup).await;
                self.run_cancellable("choose a model", checking, move |state, it| {
                    state.chose(&operation, it)
                });
            }
            Request::Fork(source, cut) if self.locate(source).on.is_some() => {
                self.fork_remotely(operation, source, cut)
            }
            Request::Fork(source, cut) => self.fork(operation, source, cut),
        }
    }

    pub(super) async fn task(&self, id: TaskId) -> Result<Task, BoxError> {
        Ok(self.services.client.task(&self.locate(id)).await?.into())
    }

    async fn plan(&self, words: Vec<String>) -> Result<Option<Setup>, BoxError> {
        let Some((plan, request)) = self.services.surroundings.task(words).await? else {
            return Ok(None);
        };
        let (on, workspace) = (request.on.clone(), request.cwd.clone().unwrap_or(".".into()));
        let first = (request != TaskRequest::default()).then(|| request.into());
        let on = on.filter(|on| on.as_str() != crate::LOCAL);
        self.checked(Setup { plan, workspace, on, first }).await.map(Some)
    }

    async fn checked(&self, setup: Setup) -> Result<Setup, BoxError> {
        let Setup { plan, workspace, on, .. } = setup.clone();
        Ok(Setup {
            workspace: self.services.client.check_plan(on.as_ref(), plan, workspace).await?,
            ..setup
        })
    }

    /// Another machine's conversation cannot be held, so its fork is only opened.
    fn fork_remotely(&self, operation: Operation, source: TaskId, cut: ForkPoint) {
        let forking = async move |shell: Shell| {
            let forked = shell.services.client.fork(&shell.locate(source), cut).await?;
            match forked.id.filter(|_| forked.outcome == ForkResult::Forked) {
                Some(child) => Ok(shell.services.client.task(&child).await?.into()),
                None => Err(format!(
                    "the fork is {}: {}",
                    forked.outcome,
                    forked.reason.unwrap_or_default()
                )
                .into()),
            }
        };
        self.run_to_completion("fork", forking, move |state, it| state.switched(&operation, it));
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
            failpoint::reach_async("fork").await?;
            let outcome = shell.services.tasks.fork(fork).await;
            let child = match outcome.child() {
                Some(&child) => report(shell.task(child).await, "read a fork"),
                None => None,
            };
            let seated = outcome
                .open("hold a fork", OpenConversation::LIMIT, |_| shell.open_fork(child.as_ref()));
            let seated = seated.await;
            Ok::<_, BoxError>((seated, child))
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
        let answering = async move |shell: Shell| {
            failpoint::reach_async("answer").await?;
            Ok(shell
                .services
                .client
                .answer(&shell.locate(question.task), Some(question.id), response)
                .await?)
        };
        self.run_to_completion("answer a question", answering, |state, answered| {
            answered.err().inspect(|fault| state.failed("the answer was not taken", fault));
        });
    }

    pub(super) fn interrupt(&self, task: TaskId) {
        let interrupting = async move |shell: Shell| {
            Ok(shell.services.client.interrupt(&shell.locate(task), None).await?)
        };
        self.run_to_completion("interrupt a turn", interrupting, |state, interrupted| {
            interrupted.err().inspect(|fault| state.failed("cannot interrupt", fault));
        });
    }

    pub(super) fn cancel(&self, task: TaskId) {
        let cancelling = async move |shell: Shell| {
            Ok(shell.services.client.cancel_task(&shell.locate(task)).await?)
        };
        self.run_to_completion("cancel a task", cancelling, move |state, outcome| match outcome {
            Ok(_) => state.drive(task),
            Err(fault) => state.failed("cannot cancel the task", &fault),
        });
    }

    pub(super) fn retry(&self, task: TaskId) {
        let retrying = async move |shell: Shell| {
            Ok(shell.services.client.retry_task(&shell.locate(task)).await?)
        };
        self.run_to_completion("retry a task", retrying, |state, copies| match copies {
            Ok(copies) => {
                state.notify(Tone::Good, format!("spawned {} again", count(copies.len(), "task")))
            }
            Err(fault) => state.failed("cannot retry the task", &fault),
        });
    }

    pub(super) fn resume(&self, task: TaskId) {
        let resuming = async move |shell: Shell| {
            Ok(shell.services.client.resume_task(&shell.locate(task)).await?)
        };
        self.run_to_completion("resume a task", resuming, |state, resumed| match resumed {
            Ok(_) => state.notify(Tone::Good, "resumed, with the console's environment"),
            Err(fault) => state.failed("cannot resume the task", &fault),
        });
    }

    pub(super) fn forget(&self, ids: Vec<TaskId>) {
        let removing = async move |shell: Shell| {
            for &id in &ids {
                shell.services.client.remove_task(&shell.locate(id), false, false).await?;
            }
            Ok(ids.len())
        };
        self.run_to_completion("remove a task", removing, |state, removed| match removed {
            Ok(tasks) => state.notify(Tone::Good, format!("removed {}", count(tasks, "task"))),
            Err(fault) => state.failed("cannot remove the task", &fault),
        });
    }

    /// A choice stays unsaved until it has been written, so the exit tries a failed one again.
    pub(crate) async fn save_models(self) -> Result<(), String> {
        let _turn_guard = self.saving.lock().await;
        while let Some(setup) = self.read(|state| state.unsaved.front().cloned()) {
            let saved = self.services.client.remember_model(&setup.plan).await;
            saved.map_err(|why| format!("the choice of model is not saved: {}", describe(&why)))?;
            self.update(|state| state.unsaved.pop_front());
        }
        Ok(())
    }

    pub(super) fn recall_draft(&self) {
        let recalling = async |shell: Shell| Ok(shell.services.client.take_draft().await?);
        self.run_to_completion("recall the draft", recalling, |state, draft| match draft {
            Ok(draft) => state.draft.change(|typed| typed.insert_str(0, &draft)),
            Err(fault) => state.failed("cannot recall the last draft", &fault),
        });
    }
}
