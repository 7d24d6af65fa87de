//! Dispatches to two hosts and is killed. Its next run settles both dispatches.

use std::{env, error::Error, path::Path, process::Command, sync::Arc};

use exeunt_client::host::{Keepers, Limits, LocalHost, become_keeper_if_asked};
use exeunt_client::{Client, Launch, Settings, WaitOptions};

async fn run(dir: &Path) -> Result<(), Box<dyn Error>> {
    // A second directory stands in for another machine, which the settings would name.
    let other = LocalHost::open(dir.join("box"), Keepers::ThisProgram, Limits::default())?;
    let client = Client::builder().state_dir(dir.join("here")).settings(Settings::default());
    let client = client.host("box".parse()?, Arc::new(other)).open()?;
    if !dir.join("here/ledger.sqlite").exists() {
        for host in ["local", "box"] {
            let launch = Launch::new(["sh", "-c", "exit 7"]).on(host.parse()?);
            let id = client.dispatch(&launch).await?.dispatch.id();
            client.wait(&id, &WaitOptions::default()).await?;
        }
        Command::new("sh").args(["-c", "kill -KILL $PPID"]).status()?;
    }
    Ok(client.recover(|swept| println!("{swept}")).await.map(drop)?)
}

fn main() -> Result<(), Box<dyn Error>> {
    become_keeper_if_asked(|_state_dir| {});
    if let Some(dir) = env::args_os().nth(1) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        return runtime.block_on(run(dir.as_ref()));
    }
    let dir = tempfile::tempdir()?;
    let mut itself = Command::new(env::current_exe()?);
    println!("first run: {}", itself.arg(dir.path()).status()?);
    let second = String::from_utf8(itself.output()?.stdout)?;
    print!("second run:\n{second}");
    assert_eq!(second.matches("settled: exited with code 7").count(), 2);
    Ok(())
}
