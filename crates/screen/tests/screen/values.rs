//! Parsing and storing the plain types.

use exeunt_screen::{Key, Size, Snapshot, State};

use crate::screen;

#[test]
fn a_size_is_in_range_or_refused() {
    assert_eq!(Size::default().to_string(), "80x24");
    assert_eq!(("2x1".parse(), "1000x1000".parse()), (Ok(Size::MIN), Ok(Size::MAX)));
    for text in ["0x0", "1x1", "2x0", "1001x5", "65535x65535", "99999x1", "80", "x", "8x2x4"] {
        let message = text.parse::<Size>().unwrap_err().to_string();
        assert!(message.contains(text) && message.contains("2x1 to 1000x1000"), "{message}");
    }
    assert!(serde_json::from_str::<Size>(r#"{"cols":1,"rows":1}"#).is_err());
}

#[test]
fn a_size_can_be_clamped() {
    assert_eq!((Size::clamped(0, 0), Size::clamped(65535, 65535)), (Size::MIN, Size::MAX));
}

#[test]
fn a_state_is_its_word() {
    for word in ["idle", "working", "blocked", "done", "error", "clear"] {
        let state: State = word.parse().unwrap();
        assert_eq!(state.to_string(), word);
        assert_eq!(serde_json::to_value(state).unwrap(), word);
    }
    assert!("busy".parse::<State>().unwrap_err().to_string().contains("working"));
}

#[test]
fn keys_and_snapshots_can_be_stored() {
    let keys: Vec<Key> = serde_json::from_str(r#"["ctrl-c","Return"]"#).unwrap();
    assert_eq!(serde_json::to_string(&keys).unwrap(), r#"["C-c","Enter"]"#);

    let snapshot = screen("4x2", "\x1b[1mhi").snapshot();
    let json = serde_json::to_string(&snapshot).unwrap();
    assert_eq!(serde_json::from_str::<Snapshot>(&json).unwrap(), snapshot);
}
