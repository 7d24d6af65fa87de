//! Putting a turn's requests for permission to whoever runs the command.

use std::io::{self, IsTerminal};

use exeunt_client::attach::{Approver, Decision, Question, Response, async_trait};
use exeunt_detached::{escaped, ignore};
use futures_util::FutureExt;
use rustix::termios::{QueueSelector, tcflush};
use tokio::io::{AsyncBufReadExt, BufReader, Lines, Stdin};
use tokio::sync::Mutex;

use super::transcript::{Live, printable};
use crate::os;

pub(super) struct User {
    screen: Live,
    /// Held for a whole question, so that an answer is never taken for another's.
    keyboard: Mutex<Lines<BufReader<Stdin>>>,
}

impl User {
    pub(super) fn new(screen: Live) -> Self {
        Self { screen, keyboard: Mutex::new(BufReader::new(tokio::io::stdin()).lines()) }
    }

    async fn consult(&self, question: &Question) -> io::Result<Option<Response>> {
        let Question { id, task, title, detail, .. } = question;
        let mut keyboard = self.keyboard.lock().await;
        self.screen.end_line();
        let asks = format!("exeunt: task {task} asks for permission ({id}): {}", escaped(title));
        if !io::stdin().is_terminal() || !io::stderr().is_terminal() || os::is_in_background() {
            self.screen.write(&format!("{asks}; see `exeunt task answer`\n"))?;
            return Ok(None);
        }
        // Nothing that was typed before the question is an answer to it.
        tcflush(io::stdin(), QueueSelector::IFlush)?;
        while let Some(Ok(Some(_))) = keyboard.next_line().now_or_never() {}
        self.screen.write(&format!("{asks}\n{}", printable(detail)))?;
        self.screen.end_line();
        let _prompt_guard = PromptGuard(&self.screen);
        loop {
            self.screen.prompt("Allow it? [y/n, or a to always allow this exact call] ")?;
            let Some(line) = keyboard.next_line().await? else { return Ok(None) };
            self.screen.line_was_ended();
            match line.trim().to_lowercase().as_str() {
                "y" | "yes" => return Ok(Some(Decision::Allow.into())),
                "n" | "no" => return Ok(Some(Decision::Deny.into())),
                "a" | "always" => return Ok(Some(Response::always())),
                _ => {}
            }
        }
    }
}

/// Takes back a prompt that has no answer, as when somebody else has given one.
struct PromptGuard<'a>(&'a Live);

impl Drop for PromptGuard<'_> {
    fn drop(&mut self) {
        self.0.close_prompt("(no longer asked here)");
    }
}

#[async_trait]
impl Approver for User {
    async fn ask(&self, question: &Question) -> Option<Decision> {
        self.respond(question).await.as_ref().map(Response::decision)
    }

    async fn respond(&self, question: &Question) -> Option<Response> {
        self.consult(question).await.unwrap_or_else(|lost| {
            ignore::<(), _>(Err(lost), "with the terminal gone, it waits for `task answer`");
            None
        })
    }
}
