//! Runs a command in a pod of the current context, prints its log, and deletes the pod.
//!
//!     one_pod IMAGE STATIC_EXEUNT

use std::env;
use std::error::Error;

use exeunt_kubernetes::Pool;
use exeunt_kubernetes::host::{Host, LogQuery, Piece, Start};
use futures_util::TryStreamExt;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, image, program] = &Vec::from_iter(env::args())[..] else {
        return Err("give an image, and a static build of exeunt".into());
    };
    let logs = tempfile::tempdir()?;
    let pool = Pool::builder("pool", image, logs.path()).program(program).build()?;

    let id =
        pool.start(Start::new("sh")?.args(["-c", "echo hello; exit 7"]).pipes()).await?.worker.id;
    println!("{id} ended: {:?}", pool.wait(&id).await?.verdict.ending());
    let mut log = pool.log(&id, LogQuery::default()).await?;
    while let Some(Piece::Output { bytes, .. }) = log.try_next().await? {
        print!("it wrote: {}", String::from_utf8_lossy(&bytes));
    }
    pool.remove(&id, false).await?;
    Ok(())
}
