//! A program that is its own relay and keeper. It starts a worker over one link, and collects it
//! over another. For a real machine, the transport would be `Transport::ssh("me@box")`.

use std::env;
use std::error::Error;
use std::sync::Arc;

use exeunt_relay::host::{self, Host, Keepers, Limits, LocalHost, LogQuery, Piece, Start};
use exeunt_relay::{Relay, RemoteHost, Transport};
use futures_util::TryStreamExt;

fn main() -> Result<(), Box<dyn Error>> {
    host::become_keeper_if_asked(|_state_dir| {});
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;

    if let Some(state) = env::args_os().nth(1) {
        let local = LocalHost::open(state, Keepers::ThisProgram, Limits::default())?;
        let relay = Relay::new(Arc::new(local));
        return Ok(runtime.block_on(relay.serve(tokio::io::stdin(), tokio::io::stdout()))?);
    }

    let state = tempfile::tempdir()?;
    let transport = Transport::command(env::current_exe()?, [state.path()]);
    let connect = || RemoteHost::builder("box", transport.clone()).build();
    runtime.block_on(async {
        let start = Start::new("sh")?.args(["-c", "echo hello; exit 7"]).pipes();
        let id = connect().start(start).await?.worker.id;

        let host = connect();
        println!("{id} ended: {:?}", host.wait(&id).await?.verdict.ending());
        let mut log = host.log(&id, LogQuery::default()).await?;
        while let Some(Piece::Output { bytes, .. }) = log.try_next().await? {
            print!("it wrote: {}", String::from_utf8_lossy(&bytes));
        }
        host.remove(&id, false).await?;
        Ok(())
    })
}
