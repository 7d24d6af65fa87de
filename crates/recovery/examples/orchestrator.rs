//! A small orchestrator. It dispatches three jobs, loses all that it knew, and recovers from its ledger.
//!
//! Its host is a receipt store and some child processes. `cargo run --example orchestrator`

use std::collections::HashMap;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use exeunt_recovery::evidence::{
    Claim, ExitSource, ObservedExit, Record, Seal, Store, Verdict, WorkerId,
};
use exeunt_recovery::{
    Coordinator, Database, Failure, HostIdentity, HostName, Launch, Order, Route, Routes,
};
use parking_lot::Mutex;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
struct Workshop {
    store: Store,
    children: Arc<Mutex<HashMap<WorkerId, (Child, Record)>>>,
}

impl Workshop {
    /// The job waits on its input, so it cannot run unrecorded. Here it waits until `finish`.
    fn start(&self, id: &WorkerId, job: &str) -> Result<Launch, Error> {
        let mut shell = Command::new("sh");
        let child =
            shell.args(["-c", &format!("read go && {job}")]).stdin(Stdio::piped()).spawn()?;
        let record = self.store.claim(Claim::new(id.clone(), child.id(), ()).pinned(true))?;
        self.children.lock().insert(id.clone(), (child, record));
        Ok(Launch::Started)
    }

    fn finish(&self, id: &WorkerId, is_stopped: bool) -> Result<(), Error> {
        let Some((mut child, mut record)) = self.children.lock().remove(id) else { return Ok(()) };
        if is_stopped {
            self.store.request_stop(&mut record, || child.kill())?;
        } else if let Some(input) = &mut child.stdin {
            std::io::Write::write_all(input, b"go\n")?;
        }
        let exit = ObservedExit::waited(id.incarnation(), child.wait()?);
        Ok(self.store.record_exit(&mut record, exit, [])?)
    }
}

#[async_trait]
impl ExitSource for Workshop {
    type Error = Failure;

    async fn inspect(&self, id: &WorkerId) -> Result<Verdict, Failure> {
        ExitSource::inspect(&self.store, id).await
    }

    async fn seal(&self, id: &WorkerId) -> Result<Seal, Failure> {
        ExitSource::seal(&self.store, id).await
    }

    async fn consume(&self, id: &WorkerId) -> Result<bool, Failure> {
        ExitSource::consume(&self.store, id).await
    }
}

#[async_trait]
impl Route for Workshop {
    /// A lasting host would keep a random one beside its records.
    async fn identity(&self) -> Result<HostIdentity, Failure> {
        Ok(HostIdentity::new("the only workshop"))
    }

    async fn stop(&self, id: &WorkerId, _grace: Duration) -> Result<(), Failure> {
        self.finish(id, true).map_err(Failure::new)
    }
}

impl Routes for Workshop {
    fn route(&self, name: &HostName, _sought: Option<&HostIdentity>) -> Option<Arc<dyn Route>> {
        (name.as_str() == "workshop").then(|| Arc::new(self.clone()) as _)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let dir = tempfile::tempdir()?;
    let database = Database::sqlite(dir.path().join("ledger"));
    let store = Store::open(dir.path().join("host"))?;
    let workshop = Arc::new(Workshop { store, children: Arc::default() });

    let first = Coordinator::new(database.open().await?, workshop.clone());
    let mut dispatches = Vec::new();
    for (name, job) in [("build", "exit 0"), ("test", "exit 7"), ("serve", "sleep 60")] {
        let order = Order::new(HostName::new("workshop"), name.parse()?);
        let made = first.dispatch(order, |it| {
            std::future::ready(workshop.start(it.id(), job).map_err(Failure::new))
        });
        dispatches.push(made.await?.dispatch);
    }
    drop(first);

    // Two jobs end while no orchestrator is there to see it.
    workshop.finish(dispatches[0].id(), false)?;
    workshop.finish(dispatches[1].id(), false)?;

    let second = Coordinator::new(database.open().await?, workshop);
    let show = |swept: exeunt_recovery::Swept| {
        let (name, state) = (swept.dispatch.id().name(), swept.dispatch.state());
        println!("{name:<6} {state:<8} {:?}, {:?}", swept.outcome, swept.dispatch.ending());
    };
    second.sweep(show).await?;
    show(second.stop(&dispatches[2], Duration::ZERO).await?.swept);
    Ok(())
}
