//! An executor that keeps a running total, and a task that is begun by one handle and finished by
//! another, as it would be after a crash.

use std::error::Error;

use exeunt_attach::{
    Answer, Assignment, Event, Executor, Fault, Plan, Session, Spawn, Tasks, Turn, Wait,
    async_trait,
};

struct Tally;

#[async_trait]
impl Executor for Tally {
    async fn open(&self, _task: &Assignment) -> Result<Box<dyn Session>, Fault> {
        Ok(Box::new(Tally))
    }
}

#[async_trait]
impl Session for Tally {
    /// It keeps nothing in memory. The committed turns are its state, so any process can go on.
    async fn run(&mut self, turn: &Turn) -> Result<Answer, Fault> {
        let number = |text: &str| text.parse::<i64>().map_err(Fault::failed);
        let so_far = turn.history().last().map_or(Ok(0), |last| number(&last.result))?;
        let total = so_far.checked_add(number(turn.input())?);
        let total = total.ok_or_else(|| Fault::failed("the total is too large"))?.to_string();
        turn.emit(Event::Text { text: total.clone() }).await;
        Ok(Answer::complete(total))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let home = tempfile::tempdir()?;

    let first = Tasks::open(&home).await?.with_executor("tally", Tally);
    let id = first.spawn(Spawn::new("1", Plan::new("tally"), home.path())).await?;
    let twenty = first.send(id, "20").await?;
    first.send(id, "300").await?;
    first.reply(id, twenty, Wait::new()).await?.done().ok_or("timed out")?;
    let status = first.status(id).await?;
    println!("{id} is {} after {} turns", status.state.name(), status.turns);
    drop(first);

    let second = Tasks::open(&home).await?.with_executor("tally", Tally);
    let show = Wait::new().show(|entry| {
        println!("{}", entry.json());
        Ok(())
    });
    let outcome = second.wait(id, show).await?.done().ok_or("timed out")?;
    assert_eq!(outcome.result.as_deref(), Some("321"));
    Ok(())
}
