use super::*;

fn with_hosts_up() -> Rig {
    let mut rig = Rig::new();
    rig.list("local", &[]);
    rig.list("box", &[]);
    rig
}

#[test]
fn an_unreachable_hosts_workers_are_unverifiable() {
    let (mut rig, ended) = (with_hosts_up(), exited(&live("ended"), 3));
    rig.list("box", &[&live("agent"), &ended]);
    rig.update(|state| {
        state.connection(&HostName::new("box"), Connection::Down("no answer".into()))
    });
    assert_eq!(rig.rows(), ["box unreachable", "agent unverifiable", "ended exit 3"]);
}

#[test]
fn a_worker_that_a_listing_lacks_is_asked_about_and_never_dropped() {
    let (mut rig, worker) = (with_hosts_up(), live("agent"));
    rig.list("box", &[&worker]);
    assert_eq!(rig.list("box", &[]), std::slice::from_ref(&worker.id));
    let unknown = Worker::unverifiable(worker.id, Reason::NoRecord);
    rig.update(|state| state.change_fleet(|fleet| fleet.seen(&HostName::new("box"), unknown)));
    assert_eq!(rig.rows(), ["agent unverifiable"]);
}

#[test]
fn a_late_answer_does_not_undo_an_exit() {
    let (mut rig, worker) = (with_hosts_up(), live("job"));
    rig.list("local", &[&exited(&worker, 0)]);
    rig.list("local", &[&worker]);
    assert_eq!(rig.rows(), ["job exit 0"]);
}

#[test]
fn a_confirmed_stop_is_for_the_incarnation_that_was_shown() {
    let (mut rig, first) = (with_hosts_up(), live("job"));
    rig.list("local", &[&first]);
    rig.type_in("s\r");
    assert!(rig.effects.is_empty(), "only y confirms");
    rig.list("local", &[&exited(&first, 0), &live("job")]);
    rig.type_in("y");
    assert!(
        matches!(&rig.effects[..], [Effect::Act(Action::Stop, entry)] if entry.at.id == first.id)
    );
}

#[test]
fn pasted_text_confirms_nothing() {
    let mut rig = with_hosts_up();
    rig.list("local", &[&live("job")]);
    rig.type_in("s");
    rig.update(|state| state.paste("yes"));
    rig.type_in("n");
    rig.update(|state| state.paste("sy"));
    assert!(rig.effects.is_empty() && rig.state.dialog.is_none());
}

#[test]
fn the_cursor_stays_on_its_row_as_the_rows_move() {
    let (mut rig, chosen) = (with_hosts_up(), live("chosen"));
    rig.list("local", &[&chosen]);
    rig.press([Key::Down]);
    rig.see(asking(1, "q1"));
    rig.list("local", &[&exited(&chosen, 0), &live("other")]);
    assert_eq!(rig.rows(), ["t1 asks", "other live", "chosen exit 0"]);
    assert_eq!(rig.state.overview.selected().unwrap().name, "chosen");
}

#[test]
fn a_pane_is_never_taken_over_by_a_reused_name() {
    let (mut rig, first) = (with_hosts_up(), live("job"));
    rig.list("local", &[&first]);
    rig.type_in("\r");
    rig.update(|state| state.change_fleet(|fleet| fleet.released(&first.id)));
    rig.list("local", &[&live("job")]);
    rig.type_in("s");
    assert!(rig.state.dialog.is_none());
    assert_eq!(rig.state.watch().unwrap().at.id, first.id);
}

#[test]
fn every_word_of_the_filter_must_match() {
    let mut rig = with_hosts_up();
    rig.list("local", &[&exited(&live("build"), 2)]);
    rig.list("box", &[&exited(&live("Builder"), 1), &live("build")]);
    rig.type_in("/BUILD box failed\r");
    assert_eq!(rig.rows(), ["Builder exit 1"]);
    rig.press([Key::Esc]);
    assert_eq!(rig.rows().len(), 3);
}

#[test]
fn a_tree_stays_together_and_a_conversation_is_one_row() {
    let mut rig = with_hosts_up();
    let child = |task, parent| Task { parent: Some(id(parent)), ..task };
    rig.see(task(1, TaskState::Succeeded));
    rig.see(sequel(2, TaskState::Running));
    rig.see(child(task(3, TaskState::Failed), 1));
    rig.see(child(task(4, TaskState::Running), 2));
    rig.see(child(asking(5, "q1"), 3));
    rig.see(task(6, TaskState::Running));
    assert_eq!(
        rig.rows(),
        ["t1 running", "├ t3 failed", "│ └ t5 asks", "└ t4 running", "t6 running"]
    );
}
