//! Timeouts, what is shown, and which thread does the work.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use exeunt_attach::{
    Background, BoxError, Cursor, Ending, Error, Fork, MessageId, State, TaskId, Tasks, Wait,
    Waited, async_trait,
};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::actor::Actor;
use crate::world::{TIMEOUT, World, code, m, until};

/// Waits with longer and longer timeouts, until one has run out with a turn at its gate.
async fn time_out_at_gate(world: &World, tasks: &Tasks, id: TaskId) -> Waited<()> {
    let mut timeout = Duration::from_millis(50);
    loop {
        match tasks.wait(id, Wait::new().timeout(timeout)).await.unwrap() {
            _ if world.traced("at").is_empty() => timeout *= 2,
            Waited::Done(_) => return Waited::Done(()),
            Waited::TimedOut { attached } => return Waited::TimedOut { attached },
        }
    }
}

pub(crate) fn recording() -> (Wait, Arc<Mutex<Vec<String>>>) {
    let shown = Arc::<Mutex<Vec<_>>>::default();
    let lines = shown.clone();
    let wait = Wait::new().show(move |entry| {
        lines.lock().push(entry.json().to_owned());
        Ok(())
    });
    (wait, shown)
}

#[tokio::test]
async fn a_timeout_in_mid_turn_settles_nothing() {
    let world = World::new().await;
    let id = world.start(&["ignore-stop", "b"]).await;
    assert_eq!(time_out_at_gate(&world, &world, id).await, Waited::TimedOut { attached: true });
    let status = world.status(id).await.unwrap();
    assert_eq!((status.state, status.settling, status.turns), (State::Running, false, 0));
    assert_eq!(world.message_states(id).await, ["Pending"]);
}

#[tokio::test]
async fn a_timeout_of_nothing_only_looks_and_a_huge_one_is_none() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let wait = async |timeout| world.wait(id, Wait::new().timeout(timeout)).await.unwrap();
    assert_eq!(wait(Duration::ZERO).await, Waited::TimedOut { attached: false });
    assert_eq!(world.asked(id), "");
    assert_eq!(wait(Duration::MAX).await, wait(Duration::ZERO).await);
    assert_eq!(world.state(id).await, State::Succeeded);
}

#[tokio::test]
async fn a_dropped_wait_leaves_the_task_resumable() {
    let world = World::new().await;
    let id = world.start(&["gate g"]).await;
    tokio::select! {
        outcome = world.finish(id) => panic!("{outcome:?}"),
        () = world.at("g") => {}
    }
    until(async || world.state(id).await == State::Resumable).await;
    world.open_gate("g");
    assert_eq!(world.result(id).await, "re: gate g");
}

#[tokio::test]
async fn a_passive_wait_never_attaches() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    let waited = world.wait(id, Wait::new().passive().timeout(Duration::from_millis(30))).await;
    assert_eq!((waited.unwrap().done(), world.asked(id)), (None, String::new()));
    let other = async { world.act("wait", id, "").end().await };
    let (outcome, _) = tokio::join!(world.finish_with(id, Wait::new().passive()), other);
    assert_eq!(outcome.ending, Ending::Succeeded);
}

#[tokio::test]
async fn a_wait_can_be_sent_to_another_thread() {
    let world = World::new().await;
    let (tasks, id) = (world.clone(), world.start(&["child b"]).await);
    let work: BoxFuture<'static, _> = Box::pin(async move {
        (tasks.reply(id, m(0), Wait::new()).await, tasks.wait(id, Wait::new()).await)
    });
    let runtime = tokio::runtime::Handle::current();
    let elsewhere = exeunt_detached::blocking("wait", move || runtime.block_on(work));
    let (reply, outcome) = elsewhere.await.unwrap();
    assert!(reply.unwrap().done().is_some() && outcome.unwrap().done().is_some());
}

struct Elsewhere(Arc<World>, Mutex<Vec<Actor>>);

#[async_trait]
impl Background for Elsewhere {
    async fn drive(&self, task: TaskId, _: Option<MessageId>) -> Result<(), BoxError> {
        if self.0.status(task).await?.prompt == "refused" {
            return Err("no worker can be started".into());
        }
        self.1.lock().push(self.0.act("wait", task, ""));
        while self.1.lock().iter_mut().any(Actor::is_running) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_timeout_costs_no_turn_that_the_background_runs() {
    let world = Arc::new(World::new().await);
    let tasks = Tasks::clone(&world).with_background(Elsewhere(world.clone(), Mutex::default()));
    let id = world.start(&["gate g"]).await;
    assert_eq!(time_out_at_gate(&world, &tasks, id).await, Waited::TimedOut { attached: true });
    world.open_gate("g");
    assert!(tasks.wait(id, Wait::new().timeout(TIMEOUT)).await.unwrap().done().is_some());
    assert_eq!(world.asked(id), "m0");

    let refused = world.start(&["refused"]).await;
    assert_eq!(code(tasks.wait(refused, Wait::new().timeout(TIMEOUT)).await), "cannot_execute");
    assert!(tasks.wait(refused, Wait::new()).await.unwrap().done().is_some());
}

#[tokio::test]
async fn what_is_shown_is_the_journal_of_the_task_asked_about() {
    let world = World::new().await;
    let id = world.start(&["say 3;child say 4"]).await;
    let (wait, shown) = recording();
    world.finish_with(id, wait).await;
    let journal = fs::read_to_string(world.dir_of(id).join("journal")).unwrap();
    assert_eq!(*shown.lock(), journal.lines().collect::<Vec<_>>());
    assert_eq!(shown.lock().len(), 5);
}

#[tokio::test]
async fn a_display_that_is_closed_or_panics_fails_no_task() {
    let world = World::new().await;
    let closed = Wait::new().show(|_| Err(io::ErrorKind::BrokenPipe.into()));
    for wait in [closed, Wait::new().show(|_| panic!("the display broke"))] {
        let id = world.start(&["say 1"]).await;
        assert_eq!(world.finish_with(id, wait).await.ending, Ending::Succeeded);
        assert_eq!(world.entries(id).await.len(), 5);
    }
}

#[tokio::test]
async fn the_overview_follows_each_task_from_its_spawn_to_its_removal() {
    let world = World::new().await;
    let mut overview = world.overview().await.unwrap();
    assert!(overview.next().await.unwrap().tasks.is_empty());
    let id = world.start(&["gate g"]).await;
    // Shorter than its rescan, so these come by events.
    let mut next =
        async || tokio::time::timeout(TIMEOUT / 3, overview.next()).await.unwrap().unwrap();
    let mut sees = async |state| while !next().await.tasks.iter().any(|it| it.state == state) {};
    sees(State::Resumable).await;
    let executor = world.act("wait", id, "");
    sees(State::Running).await;
    drop(executor);
    sees(State::Resumable).await;
    world.open_gate("g");
    world.finish(id).await;
    sees(State::Succeeded).await;
    world.remove(id).await.unwrap();
    assert_eq!(next().await.removed, [id]);
}

/// Makes every kind of call, and drops a wait and each kind of handle. The task asks a question first.
pub(crate) async fn call_everything(tasks: Tasks, id: TaskId) -> Result<String, Error> {
    let (mut overview, mut journal) =
        (tasks.overview().await?, tasks.journal(id, Cursor::default()).await?);
    let asked = async {
        while overview.next().await?.tasks.iter().all(|task| task.questions.is_empty()) {}
        tasks.answer(id, None, exeunt_attach::Decision::Allow).await?;
        until(async || tasks.status(id).await.unwrap().in_flight == Some(m(2))).await;
        tasks.interrupt(id, None).await
    };
    let wait = || Wait::new().show(|_| Ok(()));
    tasks.withdraw(id, &[tasks.send(id, "never").await?]).await?;
    tokio::select! {
        interrupted = asked => interrupted.map(drop)?,
        waited = tasks.wait(id, wait()) => waited.map(drop)?,
    }
    let hold = tasks.try_hold(id).await?;
    let wait = if let Some(hold) = hold { wait().holding(hold) } else { wait() };
    let outcome = tasks.wait(id, wait).await?.done().unwrap();
    while journal.next().await?.is_some() {}
    tasks.cancel(id).await?;
    let fork = tasks.fork(Fork::of(id)?).await;
    let seen = [tasks.inbox(id).await?.len(), tasks.turns(id).await?.len()];
    let family = [tasks.children(id).await?.len(), tasks.list().await?.tasks.len()];
    tasks.remove(id).await?;
    Ok(format!("{:?} {} {seen:?} {family:?}", outcome.ending, fork.name()))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_lock_or_file_call_runs_on_the_async_thread() {
    let world = World::new().await;
    let spawn = world.planned("approve it", |plan| plan.approve = exeunt_attach::Approve::Prompt);
    let id = world.spawn(spawn).await.unwrap();
    for text in ["note n;say 1;child c", "gate never"] {
        world.send(id, text).await.unwrap();
    }
    // With -y each descriptor is shown with its path, so closing or locking one is seen too.
    let strace = ["strace", "-f", "-y", "-o", "calls", "-e", "trace=%file,%desc"];
    assert_eq!(
        world.act_under(&strace, "everything", id, "").end().await,
        "Succeeded forked [3, 3] [1, 3]"
    );

    let calls = fs::read_to_string(world.dir.path().join("calls")).unwrap();
    let thread = |call: &str| call.split(' ').next().unwrap().to_owned();
    let marked = calls.lines().find(|call| call.contains("the-async-thread")).unwrap();
    let (directory, home) = (world.dir.path().display(), world.home().display().to_string());
    let signs = [&home, &format!("\"{directory}\""), " inotify_"];
    let is_file_call = |call: &&str| {
        signs.iter().any(|sign| call.contains(sign))
            || call.contains(" close(") && call.contains("inotify")
    };
    let (on_it, off_it): (Vec<_>, Vec<_>) =
        calls.lines().filter(is_file_call).partition(|call| thread(call) == thread(marked));
    assert_eq!(on_it, [""; 0]);
    assert!(off_it.iter().any(|call| call.contains("F_OFD_SETLK")));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_wait_that_never_has_to_wait_sets_no_watch() {
    let world = World::new().await;
    let id = world.start(&["a"]).await;
    world.cancel(id).await.unwrap();
    let strace = ["strace", "-f", "-o", "calls", "-e", "trace=fcntl,inotify_init1"];
    assert_eq!(world.act_under(&strace, "wait", id, "").end().await, "Cancelled");
    let calls = fs::read_to_string(world.dir.path().join("calls")).unwrap();
    assert!(calls.contains("F_OFD_SETLK") && !calls.contains("inotify"), "{calls}");
}
