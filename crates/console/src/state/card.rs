//! A shell command that the user ran from a conversation.

use std::path::PathBuf;

use exeunt_detached::{Failure, OperationId, describe};
use exeunt_host::Worker;
use exeunt_host::evidence::{Name, Verdict};

use super::fleet::{Summary, read_exit, unverifiable};
use super::{Category, Effect, State, Tone};

const MAX_CARDS: usize = 8;

pub(crate) struct Card {
    pub id: OperationId,
    pub command: String,
    /// The conversation's workspace, or else the console's own directory.
    pub directory: PathBuf,
    pub on: Option<Name>,
    /// `None` while it runs. If no exit was seen, it is unverifiable.
    pub ending: Option<Summary>,
    /// The end of what it wrote, as plain text.
    pub output: String,
    pub is_whole: bool,
}

impl Card {
    pub(crate) fn reading(&self) -> (Category, &str) {
        self.ending
            .as_ref()
            .map_or((Category::Working, "running"), |it| (it.category, it.words.as_str()))
    }

    /// The card as an agent is told of it.
    pub(super) fn context(&self) -> Result<String, &'static str> {
        if self.ending.is_none() {
            return Err("the command is still running");
        }
        let cut = if self.is_whole { "" } else { "[earlier output is left out]\n" };
        let Self { command, output, .. } = self;
        Ok(format!("$ {command}\n{cut}{}\n[{}]", output.trim_end(), self.reading().1))
    }
}

impl State {
    pub(super) fn run(&mut self, id: OperationId, command: &str) {
        let refusal = match command {
            "" => "a command goes after the !",
            _ if self.cards.len() >= MAX_CARDS => "there are too many cards; Ctrl-X puts one away",
            _ => {
                self.cards.push(Card {
                    id,
                    command: command.to_owned(),
                    directory: self.setup().map_or(".".into(), |setup| setup.workspace.clone()),
                    on: self.setup().and_then(|setup| setup.on.clone()),
                    ending: None,
                    output: String::new(),
                    is_whole: true,
                });
                return self.effects.push(Effect::Run(id));
            }
        };
        self.restore_draft(id);
        self.notify(Tone::Bad, refusal);
    }

    pub(crate) fn card(&mut self, id: OperationId) -> Option<&mut Card> {
        self.cards.iter_mut().find(|card| card.id == id)
    }

    /// Nothing ran, so there is no card, and the command comes back.
    pub(crate) fn not_run(&mut self, id: OperationId, fault: &Failure) {
        self.restore_draft(id);
        self.cards.retain(|card| card.id != id);
        self.failed("cannot run the command", fault);
    }

    pub(crate) fn ran(&mut self, id: OperationId, worker: Result<Worker, Failure>) {
        self.drafts.release(id);
        let Some(card) = self.card(id) else { return };
        card.ending = Some(match worker.map(|worker| worker.verdict) {
            Ok(Verdict::Exited(receipt)) => read_exit(&receipt),
            Ok(Verdict::Unverifiable(reason)) => unverifiable(reason),
            Ok(Verdict::Live { .. }) => unverifiable("it may still be running"),
            Err(fault) => unverifiable(describe(&fault)),
        });
    }

    /// Takes an unconfirmed message off the screen, or else the newest card. No worker is touched.
    pub(super) fn dismiss(&mut self) {
        if self.outbox.unconfirmed.pop().is_none()
            && let Some(Card { ending: None, .. }) = self.cards.pop()
        {
            self.notify(Tone::Plain, "the command goes on, and has a row in the overview");
        }
    }
}
