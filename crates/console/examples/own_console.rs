//! A console over a scratch directory, with one worker and an agent of its own. Press `n` to talk.

use std::error::Error;
use std::sync::Arc;

use exeunt_console::attach::{Answer, Assignment, Executor, Fault, Plan, Session, Tasks, Turn};
use exeunt_console::detached::{BoxError, Owner};
use exeunt_console::host::{Host, Keepers, Limits, LocalHost, Start};
use exeunt_console::{Console, Surroundings, async_trait};

struct Shout;

#[async_trait]
impl Executor for Shout {
    async fn open(&self, _: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Shout))
    }
}

#[async_trait]
impl Session for Shout {
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        Ok(Answer::complete(turn.input().to_uppercase()))
    }
}

#[async_trait]
impl Surroundings for Shout {
    async fn plan(&self, _words: Vec<String>) -> Result<Option<Plan>, BoxError> {
        Ok(Some(Plan::new("shout")))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    exeunt_console::host::become_keeper_if_asked(|_state_dir| {});

    let state = tempfile::tempdir()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let host = LocalHost::open(state.path(), Keepers::ThisProgram, Limits::default())?;
        host.start(Start::new("uname")?.args(["-a"]).pipes()).await?;
        let tasks = Tasks::open(state.path()).await?.with_executor("shout", Shout);

        let console =
            Console::new(Owner::new("console"), Arc::new(host), tasks).surroundings(Shout);
        let farewell = console.run().await?;
        farewell.failures.iter().for_each(|failure| eprintln!("{failure}"));
        farewell.unsent.iter().for_each(|text| eprintln!("not sent: {text:?}"));
        Ok(())
    })
}
