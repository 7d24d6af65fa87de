//! An operation is who it was aimed at and when, and its draft comes back by that identity.

use std::sync::Arc;

use exeunt_detached::{Drafts, Focus, Handlers, NotSubmitted, OperationId, Owner, Stale};
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::hostile::Fault;
use crate::support::{Log, join};

#[derive(Default)]
struct Editor {
    text: String,
    drafts: Drafts,
}

fn operation() -> OperationId {
    Focus::new(()).capture().id()
}

impl Editor {
    fn submit(&mut self, text: &str) -> OperationId {
        let id = operation();
        self.text = text.to_owned();
        assert_eq!(self.drafts.submit(id, &mut self.text), Ok(text));
        assert_eq!(self.text, "");
        id
    }

    fn restore(&mut self, id: OperationId) -> bool {
        self.drafts.restore(id, &mut self.text)
    }
}

#[test]
fn an_operation_is_stale_once_its_owner_or_generation_has_changed() {
    let mut focus = Focus::new("a");
    let write = focus.capture();
    assert_eq!(focus.check(&write, [operation()]), Ok(()));
    focus.move_to("b");
    assert_eq!(focus.check(&write, []), Err(Stale::Owner));
    assert_eq!((write.owner(), focus.owner()), (&"a", &"b"));
    focus.move_to("a");
    assert_eq!(focus.check(&write, []), Err(Stale::Generation));
    assert_eq!(Focus::new("a").check(&write, []), Err(Stale::Generation));
    assert_eq!(focus.check(&focus.capture(), []), Ok(()));
}

#[test]
fn a_snapshot_of_the_queue_is_of_identities_in_order() {
    let focus = Focus::new("a");
    let [a, b, c] = [(); 3].map(|()| focus.capture().id());
    let steer = focus.capture().with_queue([a, b]);
    assert_eq!(focus.check(&steer, [a, b]), Ok(()));
    for changed in [&[a][..], &[a, c], &[b, a], &[a, b, c]] {
        assert_eq!(focus.check(&steer, changed.iter().copied()), Err(Stale::Queue));
    }
    assert_eq!(focus.check(&focus.capture().with_queue([]), [a]), Err(Stale::Queue));
}

#[test]
fn two_failed_submissions_of_one_text_both_come_back_and_a_third_draft_survives() {
    let mut editor = Editor::default();
    let [first, second] = ["again", "again"].map(|text| editor.submit(text));
    editor.text.push_str("typed meanwhile");
    assert!(editor.restore(first) && editor.restore(second));
    assert_eq!(editor.text, "again\n\nagain\n\ntyped meanwhile");
}

#[test]
fn a_draft_comes_back_beside_the_same_text_typed_again() {
    let mut editor = Editor::default();
    let id = editor.submit("again");
    editor.text.push_str("again");
    editor.restore(id);
    assert_eq!(editor.text, "again\n\nagain");
}

#[test]
fn restoring_one_operation_twice_changes_nothing() {
    let mut editor = Editor::default();
    let id = editor.submit("hello");
    assert!(editor.restore(id) && !editor.restore(id));
    assert_eq!(editor.text, "hello");
    editor.text.clear();
    assert!(!editor.restore(id) && editor.text.is_empty());
}

#[test]
fn a_released_draft_never_comes_back() {
    let mut editor = Editor::default();
    let [delivered, failed] = ["same", "same"].map(|text| editor.submit(text));
    assert_eq!(editor.drafts.release(delivered).as_deref(), Some("same"));
    assert_eq!(editor.drafts.release(delivered), None);
    assert!(!editor.restore(delivered) && editor.restore(failed));
    assert_eq!(editor.text, "same");
}

#[test]
fn a_restored_draft_that_the_user_has_changed_is_their_text() {
    for changed in ["on", "one more", "done", "one\nmore", ""] {
        let mut editor = Editor::default();
        let [one, two] = ["one", "two"].map(|text| editor.submit(text));
        editor.restore(one);
        editor.text = changed.to_owned();
        editor.restore(two);
        assert_eq!(editor.text, format!("two\n\n{changed}").trim_end());
    }
}

#[test]
fn text_that_only_looks_like_an_earlier_restored_draft_is_the_users() {
    let mut editor = Editor::default();
    let [one, two] = ["one", "two"].map(|text| editor.submit(text));
    editor.restore(one);
    editor.submit("one");
    editor.text.push_str("one");
    editor.restore(two);
    assert_eq!(editor.text, "two\n\none");
}

#[test]
fn a_refused_submission_leaves_the_text_in_the_editor() {
    let mut editor = Editor::default();
    let held: Vec<_> = (0..Drafts::MAX_HELD).map(|_| editor.submit("held")).collect();
    let Editor { text, drafts } = &mut editor;
    text.push_str("mine");
    assert_eq!(drafts.submit(held[0], text), Err(NotSubmitted::Repeated));
    assert_eq!(drafts.submit(operation(), text), Err(NotSubmitted::TooMany));
    drafts.release(held[0]);
    assert_eq!(drafts.submit(operation(), text), Ok("mine"));
}

#[test]
fn debug_output_shows_no_draft() {
    let mut editor = Editor::default();
    let id = editor.submit("the secret");
    let shown = format!("{:?}", editor.drafts);
    assert!(shown.contains(&format!("{id:?}")) && !shown.contains("secret"), "{shown}");
}

#[tokio::test]
async fn a_draft_comes_back_however_its_submission_fails() {
    Log::start();
    let owner = Owner::new("test");
    for fault in Fault::ALL {
        let editor = Arc::new(Mutex::new(Editor::default()));
        for _ in 0..2 {
            let id = editor.lock().submit("again");
            let [a, b] = [(); 2].map(|()| Arc::clone(&editor));
            let handlers = Handlers::on_result(|()| ())
                .on_cancel(move || assert!(a.lock().restore(id)))
                .on_error(move |_| assert!(b.lock().restore(id)));
            owner.runner().run_owned("submit", |_| fault.later(), handlers);
        }
        editor.lock().text.push_str("third");
        join(&owner).await;
        assert_eq!(editor.lock().text, "again\n\nagain\n\nthird", "{fault:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn drafts_come_back_whole_and_in_order_whichever_fails_first(
        submitted in prop::collection::vec(("[ab\n]{0,4}", any::<u8>()), 1..6),
        typed in "[ab\n]{0,4}",
    ) {
        let mut editor = Editor::default();
        let mut failures: Vec<_> =
            submitted.iter().map(|(text, when)| (when, editor.submit(text))).collect();
        failures.sort();
        editor.text.push_str(&typed);
        for (_, id) in failures {
            prop_assert!(editor.restore(id));
        }
        let parts = submitted.iter().map(|(text, _)| text.as_str()).chain([typed.as_str()]);
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        prop_assert_eq!(editor.text, parts.join("\n\n"));
    }
}
