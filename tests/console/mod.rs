//! The console, on a real terminal, with faults injected.

mod agents;
mod cards;
mod editor;
mod fleet;
mod forks;
mod hosts;
mod leaving;
mod looks;
mod picture;
mod turns;
mod workers;
mod writes;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::process::Command;

use serde_json::Value;

use crate::support::{Home, Terminal, wait_until};

const ESC: &str = "\x1b";
const STEER: &str = "\x13";
const CTRL_C: &str = "\x03";

/// It notes each message in `heard`, on one line. One that begins `wait` waits for the gate `go`.
const AGENT: &str = r#"message=$(cat); echo $message >>heard
case $message in
  wait*) echo waiting; until [ -e go ]; do sleep 0.02; done ;;
  fail) echo out of ideas >&2; exit 3 ;;
esac
echo "re:" $message"#;

/// Somebody at a console.
struct User<'a> {
    home: &'a Home,
    terminal: Terminal,
}

fn console(home: &Home, args: &[&str]) -> Command {
    fs::create_dir_all(home.dir().join("faults")).unwrap();
    fs::write(home.dir().join("agent"), AGENT).unwrap();
    let mut command = home.command(&[&["console"], args].concat());
    command.env("EXEUNT_FAILPOINT_DIR", home.dir().join("faults"));
    command
}

impl<'a> User<'a> {
    #[track_caller]
    fn run(home: &'a Home, command: Command) -> Self {
        let mut user = Self { home, terminal: Terminal::run(command, 100, 30) };
        user.wait_text(" exeunt");
        user
    }

    #[track_caller]
    fn at_overview(home: &'a Home) -> Self {
        Self::run(home, console(home, &[]))
    }

    /// In a new conversation with [`AGENT`].
    #[track_caller]
    fn in_chat(home: &'a Home) -> Self {
        Self::in_chat_by(home, console(home, &["--", "sh", "agent"]))
    }

    #[track_caller]
    fn in_chat_by(home: &'a Home, command: Command) -> Self {
        let mut user = Self::run(home, command);
        user.press("n", "A new conversation");
        user
    }

    /// Looks only at whole frames.
    #[track_caller]
    fn until(&mut self, what: &str, mut holds: impl FnMut(&Terminal) -> bool) {
        self.terminal.until(what, |it| {
            (it.received.ends_with(b"\x1b[?2026l") || !it.screen.snapshot().alternate) && holds(it)
        });
    }

    #[track_caller]
    fn wait_text(&mut self, text: &str) {
        self.until(&format!("{text:?} on the screen"), |it| it.text().contains(text));
    }

    /// Types, and waits until the screen has `text`.
    #[track_caller]
    fn press(&mut self, keys: &str, text: &str) {
        self.type_in(keys.as_bytes());
        self.wait_text(text);
    }

    /// Sends a message, and waits until its task has finished.
    #[track_caller]
    fn say(&mut self, message: &str) {
        self.press(&format!("{message}\r"), &format!("re: {message}"));
        self.wait_text("✓ succeeded ─");
    }

    #[track_caller]
    fn wait_gone(&mut self, text: &str) {
        self.until(&format!("{text:?} to leave the screen"), |it| !it.text().contains(text));
    }

    /// Waits for a row that has all those words.
    #[track_caller]
    fn wait_row(&mut self, words: &[&str]) {
        let has_all = |row: &str| words.iter().all(|word| row.contains(word));
        self.until(&format!("a row with {words:?}"), |it| it.text().lines().any(has_all));
    }

    /// Waits until the draft's box holds just those rows.
    #[track_caller]
    fn wait_draft(&mut self, rows: &[&str]) {
        self.until(&format!("the draft {rows:?}"), |it| {
            let text = it.text();
            let inside = text.lines().filter(|row| row.starts_with('│'));
            let inside = inside.map(|row| row.trim_matches(['│', '›', ' ']));
            inside.filter(|row| !row.starts_with("Write a message")).eq(rows.iter().copied())
        });
    }

    /// Arms one of the console's failpoints. The file is whole whenever it is read.
    fn arm(&self, point: &str, action: &str) {
        let faults = self.home.dir().join("faults");
        fs::write(faults.join("next"), action).unwrap();
        fs::rename(faults.join("next"), faults.join(point)).unwrap();
    }

    /// Types `keys`, and returns once they have brought the console to that point, where it waits.
    #[track_caller]
    fn hold(&mut self, point: &str, keys: &str) {
        let reached = self.home.dir().join("faults").join(point).with_extension("reached");
        self.arm(point, "hold");
        self.type_in(keys.as_bytes());
        self.until(&format!("the point {point}"), |_| fs::remove_file(&reached).is_ok());
    }

    /// Requires that status, and a terminal that is as it was found.
    #[track_caller]
    fn left(&mut self, status: i32) {
        assert_eq!(self.finish().code(), Some(status));
        let (screen, state) = (self.screen.snapshot(), self.state());
        assert!(self.modes_are_as_at_start() && !screen.alternate && screen.cursor.visible);
        assert!(!state.contains("\x1b[?2004h") && !state.contains("\x1b[?7l"), "{state:?}");
    }

    /// The screen's text, with the rows that wrapped joined.
    fn printed(&self) -> String {
        self.screen.snapshot().joined
    }
}

impl Deref for User<'_> {
    type Target = Terminal;

    fn deref(&self) -> &Terminal {
        &self.terminal
    }
}

impl DerefMut for User<'_> {
    fn deref_mut(&mut self) -> &mut Terminal {
        &mut self.terminal
    }
}

fn lines(home: &Home, file: &str) -> Vec<String> {
    let text = fs::read_to_string(home.dir().join(file)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Every task, oldest first.
#[track_caller]
fn tasks(home: &Home) -> Vec<Value> {
    let mut tasks = home.run(&["task", "ls", "--json"]).passes().json_lines();
    tasks.sort_by_key(id_of);
    tasks
}

fn id_of(task: &Value) -> String {
    task["id"].as_str().unwrap().to_owned()
}

/// How many seats the console has retired for the conversation that `task` began.
fn retirements(home: &Home, task: &Value) -> usize {
    home.diagnostics().matches(&format!("conversation {} retired", id_of(task))).count()
}

#[track_caller]
fn wait_retired(home: &Home, task: &Value) {
    wait_until("a seat to be retired", || retirements(home, task) > 0);
}
