//! What a wait shows and asks while another process executes its task.

use std::fs;

use exeunt_attach::{Approve, Approver, Decision, Question, TaskId, Wait, async_trait};
use tokio::sync::mpsc;

use crate::waits::recording;
use crate::world::{World, m, until};

fn journal_from(world: &World, id: TaskId, text: &str) -> Vec<String> {
    let journal = fs::read_to_string(world.dir_of(id).join("journal")).unwrap();
    journal.lines().skip_while(|line| !line.contains(text)).map(str::to_owned).collect()
}

#[tokio::test]
async fn a_watcher_is_shown_the_running_turn_from_its_start_and_a_record_shows_nothing() {
    let world = World::new().await;
    let id = world.start(&["say 1", "say 2;gate g;say 1"]).await;
    let _executor_guard = world.act("wait", id, "");
    world.at("g").await;
    let (wait, shown) = recording();
    let open = async {
        until(async || !shown.lock().is_empty()).await;
        world.open_gate("g");
    };
    tokio::join!(world.finish_with(id, wait.clone()), open);
    world.finish_with(id, wait).await;
    assert_eq!(*shown.lock(), journal_from(&world, id, "gate g"));
}

#[tokio::test]
async fn a_watcher_that_takes_over_is_shown_each_line_once() {
    let world = World::new().await;
    let id = world.start(&["say 2;gate g;say 1"]).await;
    let executor = world.act("wait", id, "");
    world.at("g").await;
    let (wait, shown) = recording();
    let kill = async {
        until(async || !shown.lock().is_empty()).await;
        drop(executor);
        world.open_gate("g");
    };
    tokio::join!(world.finish_with(id, wait), kill);
    assert_eq!(world.asked(id), "m0 m0");
    assert_eq!(*shown.lock(), journal_from(&world, id, "gate g"));
}

#[tokio::test]
async fn a_wait_for_a_reply_is_shown_the_end_of_its_turn_and_no_later_one() {
    let world = World::new().await;
    let id = world.start(&["gate g;say 1", "say 1"]).await;
    let _executor_guard = world.act("wait", id, "");
    world.at("g").await;
    let (wait, shown) = recording();
    let open = async {
        until(async || !shown.lock().is_empty()).await;
        world.open_gate("g");
    };
    assert!(tokio::join!(world.reply(id, m(0), wait), open).0.unwrap().done().is_some());
    let mut turn = journal_from(&world, id, "gate g");
    turn.truncate(turn.iter().position(|line| line.contains("turn_ended")).unwrap() + 1);
    assert_eq!(*shown.lock(), turn);
}

/// Never answers. For each question it sends a channel, which closes when it is no longer asked.
struct Undecided(mpsc::Sender<mpsc::Receiver<()>>);

#[async_trait]
impl Approver for Undecided {
    async fn ask(&self, _: &Question) -> Option<Decision> {
        let (_asking, asked) = mpsc::channel(1);
        self.0.send(asked).await.unwrap();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_question_is_asked_once_and_taken_back_when_another_answers() {
    for is_elsewhere in [false, true] {
        let world = World::new().await;
        let spawn = world.planned("approve rm;gate g", |plan| plan.approve = Approve::Prompt);
        let id = world.spawn(spawn).await.unwrap();
        let _executor_guard = is_elsewhere.then(|| world.act("wait", id, ""));
        let (sender, mut questions) = mpsc::channel(8);
        let wait = Wait::new().approver(Undecided(sender));
        let answer = async {
            let mut asked = questions.recv().await.unwrap();
            world.answer(id, None, Decision::Deny).await.unwrap();
            assert_eq!(asked.recv().await, None);
            world.open_gate("g");
        };
        let wait = if is_elsewhere { wait.passive() } else { wait };
        tokio::join!(world.finish_with(id, wait), answer);
        assert!(questions.try_recv().is_err());
    }
}
