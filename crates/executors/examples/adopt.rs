//! A turn outlives the wait that started it. The next wait adopts it, and it runs only once.

use std::error::Error;
use std::fs;
use std::time::Duration;

use exeunt_executors::CommandExecutor;
use exeunt_executors::attach::{Spawn, Tasks, Wait};
use exeunt_executors::host::{Keepers, Limits, LocalHost, become_keeper_if_asked};

const SCRIPT: &str = "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; tr a-z A-Z";

fn main() -> Result<(), Box<dyn Error>> {
    become_keeper_if_asked(|_state_dir| {});

    let dir = tempfile::tempdir()?;
    let (dir, state) = (dir.path(), dir.path().join("state"));
    let host = LocalHost::open(&state, Keepers::ThisProgram, Limits::default())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let tasks = Tasks::open(&state).await?;
        let tasks = tasks.with_executor(CommandExecutor::NAME, CommandExecutor::new(host));
        let plan = CommandExecutor::plan(["sh", "-c", SCRIPT]);
        let id = tasks.spawn(Spawn::new("hello", plan, dir)).await?;

        let first = tasks.wait(id, Wait::new().timeout(Duration::from_millis(500))).await?;
        println!("the first wait: {first:?}");

        fs::write(dir.join("go"), "")?;
        let outcome = tasks.wait(id, Wait::new()).await?.done().ok_or("timed out")?;
        println!("the second: {:?}", outcome.result);
        println!("runs: {}", fs::read_to_string(dir.join("runs"))?.lines().count());
        Ok(())
    })
}
