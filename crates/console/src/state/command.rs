//! The commands that begin with a slash.

use exeunt_attach::{Plan, TaskId};
use exeunt_client::{ForkPoint, WorkerReport};
use exeunt_detached::{Failure, ForkOutcome, Navigation, describe};
use exeunt_recovery::HostName;

use super::{Dialog, Effect, Located, Operation, Setup, State, Subject, Task, Tone};

/// How each is written, and what it does.
pub(crate) const COMMANDS: &[(&str, &str)] = &[
    ("/new [AGENT]", "begin a new conversation"),
    ("/run COMMAND", "start a worker, as `exeunt run -d` does"),
    ("/sessions", "switch to another conversation"),
    ("/fork [TURN]", "go on in a copy of this conversation"),
    ("/rewind [N]", "go on in a copy without the last N turns"),
    ("/model [NAME]", "show or choose the model; `default` chooses none"),
    ("/cancel", "cancel the task and its children"),
    ("/help", "show every key and command"),
    ("/quit", "leave the console"),
];

/// Whether the text is one of [`COMMANDS`]. Any other that begins with a slash is for the agent.
pub(super) fn is_ours(text: &str) -> bool {
    let name = text.split(char::is_whitespace).next();
    COMMANDS.iter().any(|(usage, _)| usage.split(' ').next() == name)
}

/// The message to send for a draft. `//model` is how to write the agent's own `/model`.
pub(super) fn for_agent(mut text: String) -> String {
    if text.strip_prefix("//").is_some_and(|name| name.starts_with(char::is_alphabetic)) {
        text.remove(0);
    }
    text
}

/// A command that has to ask somebody. Its text is kept under its operation until that is over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Request {
    /// With the words that name its agent.
    New(Vec<String>),
    /// With the words that describe the worker.
    Run(Vec<String>),
    Switch(TaskId),
    Fork(TaskId, ForkPoint),
    Model(Box<Setup>),
}

impl State {
    pub(crate) fn request(&mut self, request: Request) {
        self.effects.push(Effect::Request(self.focus.capture(), request));
    }

    /// The commands that the draft could still become.
    pub(crate) fn completions(
        &self,
    ) -> impl Iterator<Item = &'static (&'static str, &'static str)> {
        let typed = self.draft.text();
        let is_word = typed.starts_with('/') && !typed.contains(' ');
        COMMANDS.iter().filter(move |(usage, _)| is_word && usage.starts_with(typed))
    }

    pub(super) fn run_command(&mut self, operation: Operation, line: &str) {
        match self.interpret(line) {
            Ok(Some(request)) => self.effects.push(Effect::Request(operation, request)),
            Ok(None) => drop(self.drafts.release(operation.id())),
            Err(why) => {
                self.restore_draft(operation.id());
                self.notify(Tone::Bad, why);
            }
        }
    }

    fn interpret(&mut self, line: &str) -> Result<Option<Request>, String> {
        let (name, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim();
        let number = || rest.parse().map_err(|_| format!("{name} takes a number of turns"));
        let head = self.head().ok_or("this conversation has no task yet");
        let setup = self.setup().ok_or("no agent has been named; /new AGENT names one");
        match (name, rest) {
            ("/new", "") if self.setup().is_some() => self.begin(self.setup().cloned()),
            ("/new", _) => {
                return Ok(Some(Request::New(shlex::split(rest).ok_or("a quote is not closed")?)));
            }
            ("/run", _) => {
                return Ok(Some(Request::Run(shlex::split(rest).ok_or("a quote is not closed")?)));
            }
            ("/fork", "") => return Ok(Some(Request::Fork(head?.id, ForkPoint::Back(0)))),
            ("/fork", _) => return Ok(Some(Request::Fork(head?.id, ForkPoint::At(number()?)))),
            ("/rewind", "") => return Ok(Some(Request::Fork(head?.id, ForkPoint::Back(1)))),
            ("/rewind", _) => return Ok(Some(Request::Fork(head?.id, ForkPoint::Back(number()?)))),
            ("/model", "") => {
                let model = setup?.model().unwrap_or("the agent's default");
                self.notify(Tone::Plain, format!("the model is {model}; /model NAME changes it"));
            }
            ("/model", model) => {
                let mut setup = setup?.clone();
                match model {
                    "default" => setup.plan.options.remove(Plan::MODEL),
                    _ => setup.plan.options.insert(Plan::MODEL.into(), model.into()),
                };
                return Ok(Some(Request::Model(setup.into())));
            }
            ("/cancel", "") if head?.is_finished() => return Err("the task has finished".into()),
            ("/cancel", "") => self.confirm_cancel(head?.id),
            ("/sessions", "") => self.list_sessions(),
            ("/help", "") => self.dialog = Some(Dialog::help()),
            ("/quit", "") => self.quit(),
            _ => return Err(format!("{name} takes nothing after it")),
        }
        Ok(None)
    }

    /// Gives a request's answer, if it has one and the user is still there to want it.
    fn conclude<T>(&mut self, of: &Operation, what: &str, answer: Result<T, Failure>) -> Option<T> {
        match answer {
            Ok(answer) => {
                self.drafts.release(of.id());
                self.focus.check(of, []).is_ok().then_some(answer)
            }
            Err(fault) => {
                self.restore_draft(of.id());
                self.failed(what, &fault);
                None
            }
        }
    }

    pub(crate) fn planned(&mut self, operation: &Operation, setup: Result<Option<Setup>, Failure>) {
        if let Some(setup) = self.conclude(operation, "cannot begin a conversation", setup) {
            self.begin(setup);
        }
    }

    pub(crate) fn started(&mut self, operation: &Operation, worker: Result<WorkerReport, Failure>) {
        let Some(worker) = self.conclude(operation, "cannot start the worker", worker) else {
            return;
        };
        self.go(None, None);
        let host = HostName::new(worker.target.on.as_ref().map_or(crate::LOCAL, |on| on.as_str()));
        if let Some(id) = worker.target.id() {
            self.overview.choose(Subject::Worker(Located { host, id }));
        }
        self.notify(Tone::Good, format!("started {}", worker.target));
    }

    pub(crate) fn switched(&mut self, operation: &Operation, task: Result<Task, Failure>) {
        if let Some(task) = self.conclude(operation, "cannot open the task", task) {
            self.open(task);
        }
    }

    pub(crate) fn chose(&mut self, operation: &Operation, setup: Result<Setup, Failure>) {
        let is_accepted = setup.is_ok();
        let setup = self.conclude(operation, "the model is as it was", setup);
        let Some((chat, setup)) = self.chat.as_mut().zip(setup) else {
            if is_accepted {
                self.notify(Tone::Doubt, "the model is as it was: you had left the conversation");
            }
            return;
        };
        let model = setup.model().unwrap_or("the agent's default").to_owned();
        chat.chosen = Some(setup.clone());
        self.unsaved.push_back(setup);
        self.effects.push(Effect::SaveModel);
        let when = if self.is_busy() { ", once this task has finished" } else { "" };
        self.notify(Tone::Good, format!("the model is {model}{when}"));
    }

    /// `child` is the child as it was found, where it could be read.
    pub(crate) fn forked(
        &mut self,
        operation: &Operation,
        outcome: ForkOutcome<TaskId>,
        child: Option<Task>,
    ) {
        match outcome {
            ForkOutcome::Rejected { .. } => self.restore_draft(operation.id()),
            _ => drop(self.drafts.release(operation.id())),
        }
        self.change_forest(|forest| child.iter().for_each(|it| forest.seen_directly(it.clone())));
        let (tone, words) = match (outcome, child, self.focus.navigation(operation)) {
            (ForkOutcome::Forked { .. }, Some(child), Navigation::Current) => {
                let words = format!("forked at turn {}; files are as they were", child.inherited);
                self.open(child);
                (Tone::Good, words)
            }
            (ForkOutcome::Forked { child }, ..) => {
                (Tone::Good, format!("the fork {child} waits in /sessions"))
            }
            (ForkOutcome::Rejected { reason }, ..) => {
                (Tone::Bad, format!("the fork was rejected: {}", describe(&reason)))
            }
            (ForkOutcome::PublishedWithError { child, error }, ..) => {
                (Tone::Bad, format!("the fork {child} is in /sessions, but: {}", describe(&error)))
            }
            (ForkOutcome::Indeterminate { proposed, error }, ..) => {
                let why = describe(&error);
                (Tone::Doubt, format!("the fork {proposed} may or may not exist: {why}"))
            }
        };
        self.notify(tone, words);
    }
}
