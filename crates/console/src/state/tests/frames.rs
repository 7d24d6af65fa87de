use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

use super::*;
use crate::view::{self, DrawContext};

fn key() -> impl Strategy<Value = Key> {
    use Key::*;
    let named = [Enter, Enter, Esc, Tab, Up, Down, Left, PageUp, End, Backspace, Newline, Help];
    prop_oneof![
        select(named.to_vec()),
        select(Vec::from_iter("/!sdxny?日\x1b ".chars().map(Char))),
        select(Vec::from_iter("soxrwy".chars().map(Ctrl))),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_keys_at_any_size_draw_only_safe_text(
        in_chat: bool,
        steps in prop::collection::vec((key(), 1..60u16, 1..16u16), 1..40),
    ) {
        let mut rig = if in_chat { Rig::in_chat(TaskState::Running) } else { Rig::new() };
        rig.list("local", &[&live("job"), &exited(&live("old"), 1)]);
        rig.see(Task { title: "\x1b[2J日本語\u{202e}".into(), ..asking(1, "q1") });
        for (key, columns, rows) in steps {
            rig.press([key]);
            let mut frame = Buffer::empty(Rect::new(0, 0, columns * columns / 18 + 1, rows));
            let context = DrawContext { now: UNIX_EPOCH, home: None, has_colour: false, detach_key: Some("Ctrl-\\") };
            view::draw(&mut rig.state, &context, &mut frame);
            for cell in &frame.content {
                prop_assert!(!cell.symbol().contains(['\x1b', '\u{202e}']), "{:?}", cell);
                prop_assert_eq!((cell.fg, cell.bg), (Color::Reset, Color::Reset));
            }
        }
    }

    /// Each message is a character of its own, so it can be found wherever it has got to.
    #[test]
    fn no_message_is_lost_or_delivered_twice(steps in prop::collection::vec(0..9u8, 1..80)) {
        let (mut rig, mut messages) = (Rig::in_chat(TaskState::Running), '一'..);
        let (mut delivered, mut writes, mut head) = ( String::new(), Vec::new(), 1);
        for step in steps.into_iter().chain([5]).chain([7; 100]) {
            match step {
                0..=2 if rig.state.chat.is_some() => {
                    rig.press(messages.next().map(Key::Char));
                    rig.press([if step == 2 { Key::Ctrl('s') } else { Key::Enter }]);
                }
                3 => rig.press([Key::Up]),
                4 => rig.see(sequel(head, TaskState::Succeeded)),
                5 => rig.press([Key::Esc]),
                6 if !writes.is_empty() => rig.refuse(writes.remove(0)),
                7 | 8 if !writes.is_empty() => {
                    head += u64::from(rig.state.forest.task(id(head)).is_none_or(Task::is_finished));
                    delivered.extend(rig.land(writes.remove(0), sequel(head, TaskState::Running)));
                }
                0..=2 => rig.update(|state| state.open(task(1, TaskState::Running))),
                _ => {}
            }
            writes.extend(rig.write());
        }
        delivered += rig.draft();
        for message in '一'..messages.start {
            prop_assert_eq!(delivered.matches(message).count(), 1, "{}", delivered);
        }
    }
}
