//! A program that is its own keeper. It starts a worker, lets go of everything, and asks again.

use std::error::Error;

use exeunt_host::{Host, Keepers, Limits, LocalHost, LogQuery, Piece, Start};
use futures_util::TryStreamExt;

fn main() -> Result<(), Box<dyn Error>> {
    exeunt_host::become_keeper_if_asked(|_state_dir| {});

    let state = tempfile::tempdir()?;
    let open = || LocalHost::open(state.path(), Keepers::ThisProgram, Limits::default());
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();

    let start = Start::new("sh")?.args(["-c", "echo hello; exit 7"]).pipes();
    let id = runtime()?.block_on(open()?.start(start))?.worker.id;

    // The id and the directory are all that it takes, in this process or any other.
    runtime()?.block_on(async {
        let host = open()?;
        println!("{id} ended: {:?}", host.wait(&id).await?.verdict.ending());
        let mut log = host.log(&id, LogQuery::default()).await?;
        while let Some(Piece::Output { bytes, .. }) = log.try_next().await? {
            print!("it wrote: {}", String::from_utf8_lossy(&bytes));
        }
        host.remove(&id, false).await?;
        Ok(())
    })
}
