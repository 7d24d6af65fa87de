//! A process host in miniature: it runs a command, leaves a receipt, and reads that back as a
//! separate process would.
//!
//! `cargo run --example own_host`

use std::process::{Command, Stdio};

use exeunt_exit_evidence::{Claim, Incarnation, ObservedExit, Store, WorkerId};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let store = Store::open(dir.path())?;
    let id = WorkerId::new("demo".parse()?, Incarnation::mint()?);

    // The shell waits on its input, so the work begins only once the claim is durable.
    let mut child =
        Command::new("sh").args(["-c", "read go; exit 7"]).stdin(Stdio::piped()).spawn()?;
    let mut record = store.claim(Claim::new(id.clone(), child.id(), ()))?;
    println!("started:  {:?}", store.inspect(&id).verdict);

    let status = child.wait()?;
    store.record_exit(&mut record, ObservedExit::waited(id.incarnation(), status), [])?;
    store.tidy()?;

    let stranger: Store = Store::open(dir.path())?;
    println!("ended:    {:?}", stranger.inspect(&id).verdict.ending());
    stranger.consume(&id)?;
    println!("consumed: {:?}", stranger.inspect(&id).verdict);
    Ok(())
}
