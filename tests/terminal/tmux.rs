//! tmux as an independent terminal, in which the real `exeunt attach` runs.

use std::fs;

use exeunt_screen::{Effects, Screen, Size};

use crate::support::{Finish, Home, program, wait_until};

const MODES: &str = "#{alternate_on} #{cursor_flag} #{insert_flag} #{keypad_flag} #{wrap_flag} \
    #{keypad_cursor_flag} #{origin_flag} #{mouse_any_flag} #{mouse_sgr_flag} \
    #{scroll_region_upper} #{scroll_region_lower}";

/// The only pane of a session, on a server that is the home's own and ends with it.
pub(super) struct Pane<'a> {
    home: &'a Home,
    name: &'a str,
    size: Size,
}

impl<'a> Pane<'a> {
    pub(super) fn run(home: &'a Home, name: &'a str, size: &str, script: &str) -> Option<Self> {
        program("tmux")?;
        let settings = "set -g status off\nset -g default-shell /bin/sh\nset -g history-limit 9000";
        fs::write(home.dir().join("tmux.conf"), settings).unwrap();
        let pane = Self { home, name, size: size.parse().unwrap() };
        let (cols, rows) = size.split_once('x').unwrap();
        let script = format!("export TERM=xterm-256color; {script}; exec sleep 600");
        pane.tmux(&["new-session", "-d", "-s", name, "-x", cols, "-y", rows, &script]);
        Some(pane)
    }

    pub(super) fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = self.home.program("tmux");
        tmux.args(["-S", "tmux.socket", "-f", "tmux.conf"]).args(args).finish().passes().text()
    }

    pub(super) fn resize(&self, size: &str) {
        let (cols, rows) = size.split_once('x').unwrap();
        self.tmux(&["resize-window", "-t", self.name, "-x", cols, "-y", rows]);
    }

    pub(super) fn type_in(&self, text: &str) {
        self.tmux(&["send-keys", "-t", self.name, "-l", text]);
    }

    pub(super) fn rows(&self, options: &[&str]) -> Vec<String> {
        let text = self.tmux(&[&["capture-pane", "-p", "-t", self.name], options].concat());
        text.lines().map(|row| row.trim_end().to_owned()).collect()
    }

    /// The lines of the scrollback and the screen that are not blank.
    pub(super) fn lines(&self) -> Vec<String> {
        self.rows(&["-J", "-S", "-"]).into_iter().filter(|row| !row.is_empty()).collect()
    }

    #[track_caller]
    pub(super) fn wait_text(&self, text: &str) {
        wait_until(text, || self.rows(&[]).iter().any(|row| row.contains(text)));
    }

    /// The cells from that row on with their colours, the cursor and the modes.
    fn state(&self, first_row: u16) -> (String, String) {
        // tmux has several ways to write one row, by how it was drawn.
        let mut cells = Screen::new(self.size);
        let rows = self.rows(&["-e", "-S", &first_row.to_string()]);
        cells.feed(rows.join("\r\n").as_bytes(), &mut Effects::new());
        let question = format!("#{{cursor_x}} #{{cursor_y}} {MODES}");
        (cells.snapshot().ansi, self.tmux(&["display-message", "-p", "-t", self.name, &question]))
    }
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (cells, modes) = self.state(0);
            eprintln!("the pane {} showed:\n{}\n{modes}", self.name, cells.replace('\x1b', "^"));
        }
    }
}

/// Runs a program directly and in a worker. Each step is keys, and text that follows from them. The
/// viewer detaches and attaches again after each.
fn compare(home: &Home, command: &str, first_row: u16, steps: &[(&str, &str)]) -> Option<()> {
    program(command.split(' ').next()?)?;
    let text: String = (1..=200).map(|line| format!("{line}\t中 {}\n", "x".repeat(line))).collect();
    fs::write(home.dir().join("text"), text).unwrap();
    let direct = Pane::run(home, "direct", "80x24", command)?;
    home.start(&["--name", "w", "--env", "TERM=xterm-256color"], &format!("exec {command}"));
    let script = "while exeunt attach w; do printf '\\033[H\\033[Jaway'; read back; done";
    let viewer = Pane::run(home, "viewer", "80x24", script)?;
    let is_same = || viewer.state(first_row) == direct.state(first_row);
    for (keys, text) in steps {
        for pane in [&direct, &viewer] {
            pane.type_in(keys);
            pane.wait_text(text);
        }
        wait_until("the same screen", is_same);
        viewer.type_in("\x1c");
        viewer.wait_text("away");
        viewer.type_in("\r");
        wait_until("the same screen after a reattach", is_same);
    }
    Some(())
}

#[test]
fn vim_looks_the_same_after_a_reattach() {
    // Left to itself, vim picks its colours by what each terminal says of its background.
    let vim = "vim -u NONE -i NONE -n -N -c 'set bg=dark nu hls ls=2 mouse=a noruler' text";
    let steps = [("", "xxx"), ("/^90\rdd3kOnew", "INSERT"), ("\x1b:vsplit\r\x06\x06", "|")];
    compare(&Home::new(), vim, 0, &steps);
}

#[test]
fn less_looks_the_same_after_a_reattach() {
    // Its own prompt changes at a resize, which a viewer with other pixels is.
    let steps = [("", "prompt"), ("/中\rG", "200"), ("50gkk", "48")];
    compare(&Home::new(), "less -Psprompt text", 0, &steps);
}

#[test]
fn top_looks_the_same_after_a_reattach() {
    // Two runs of top agree only on what does not move: a suspended process, below the summary.
    let home = Home::new();
    let subject = home.program("sleep").arg("600").begin();
    subject.process().suspend();
    let top = format!("top -d 1000 -p {}", subject.child.id());
    // It takes one key from each read, and cuts the command short where pids are long.
    let steps = [("", "sleep"), ("c", "sleep 6"), ("Z", "color mapping"), ("\r", "sleep 6")];
    compare(&home, &top, 6, &steps);
}

#[test]
fn the_scrollback_gets_each_line_once_whatever_the_viewers_size() {
    let home = Home::new();
    let lines = Vec::from_iter((1..=100).map(|n| format!("{n}{}", "x".repeat(n % 7 * 15))));
    fs::write(home.dir().join("lines"), lines.join("\n") + "\n").unwrap();
    for size in ["80x24", "80x50", "80x10", "130x40", "50x30", "200x200"] {
        let id = home.start_ready(&[], "cat lines; echo ready; exec sleep 600");
        let script = format!("echo mine; exeunt attach {id}");
        let Some(pane) = Pane::run(&home, size, size, &script) else { return };
        pane.wait_text("ready");
        assert_eq!(
            pane.lines(),
            [&["mine".to_owned()], &lines[..], &["ready".to_owned()]].concat(),
            "{size}"
        );
    }
}

#[test]
fn a_full_screen_program_in_the_foreground_gives_the_users_screen_back() {
    let home = Home::new();
    let editor =
        r"stty raw -echo; printf '\033[?1049h\033[H\033[6n'; read -d R; printf '\033[?1049l'";
    fs::write(home.dir().join("editor"), editor).unwrap();
    let script = "echo mine; exeunt run -- bash editor; echo back";
    let Some(pane) = Pane::run(&home, "user", "80x24", script) else { return };
    pane.wait_text("back");
    assert_eq!(pane.rows(&[])[..2], ["mine", "back"]);
}

#[test]
fn a_foreground_program_that_asks_where_it_is_draws_there_and_loses_no_line() {
    let ask = r"printf '\033[6n'; IFS='[;' read -d R _ row _";
    // The first question brings a repaint, which repeats the rows that the program has on show.
    for (first, repeated) in [(ask, 0..0), (":", 2978..3001)] {
        let home = Home::new();
        let draw = r#"printf '\033[%s;1Hhere\n' "$row""#;
        let inline = format!("stty -icanon -echo; {first}; seq 3000; {ask}; {draw}");
        fs::write(home.dir().join("inline"), inline).unwrap();
        let script = "echo mine; exeunt run -- bash inline; echo back";
        let Some(pane) = Pane::run(&home, "user", "80x24", script) else { return };
        pane.wait_text("back");
        let numbers = Vec::from_iter((1..3001).chain(repeated).map(|n| n.to_string())).join(" ");
        assert_eq!(pane.lines().join(" "), format!("mine {numbers} here back"));
    }
}
