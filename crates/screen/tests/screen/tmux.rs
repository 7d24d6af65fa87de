//! tmux as an independent terminal.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use exeunt_screen::{Leave, history};
use tempfile::TempDir;

use crate::screen;

pub(crate) const SIZE: &str = "40x10";
const MODES: &str = "#{alternate_on} #{cursor_flag} #{insert_flag} #{keypad_flag} #{wrap_flag} \
    #{keypad_cursor_flag} #{origin_flag} #{mouse_any_flag} #{mouse_sgr_flag} \
    #{scroll_region_upper} #{scroll_region_lower}";

/// A private server with one pane, whose output is recorded.
pub(crate) struct Tmux(TempDir);

impl Tmux {
    /// Runs `script` beside a file `input`.
    fn start(script: &str, input: &[u8]) -> Self {
        let tmux = Self(tempfile::tempdir().unwrap());
        let dir = tmux.0.path();
        fs::write(dir.join("input"), input).unwrap();
        fs::write(dir.join("log"), "").unwrap();
        let settings =
            "set -g status off\nset -g default-shell /bin/sh\nset -g scroll-on-clear off\n";
        fs::write(dir.join("conf"), settings).unwrap();
        // The script waits for a key, so that the recording misses nothing.
        let script = format!("read go; stty -echo; printf '\\033[H'; {script}; exec cat");
        tmux.run(&["new-session", "-d", "-x", "40", "-y", "10", &script]);
        tmux.run(&["pipe-pane", &format!("cat >>'{}'", dir.join("log").display())]);
        tmux.run(&["send-keys", "Enter"]);
        tmux
    }

    /// A terminal that has been sent `bytes`.
    pub(crate) fn showing(bytes: &[u8]) -> Self {
        let input = [bytes, b"\x1b]7;shown\x07"].concat();
        let tmux = Self::start("stty -opost; cat input", &input);
        until(|| (tmux.ask("#{pane_path}") == "shown\n").then_some(()));
        tmux
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.current_dir(&self.0).env_remove("TMUX").env("HOME", self.0.path());
        command.env("LC_ALL", "C.UTF-8").arg("-S").arg(self.0.path().join("socket"));
        command.args(["-f", "conf"]).args(args);
        command
    }

    fn run(&self, args: &[&str]) -> String {
        let output = self.command(args).output().expect("tmux is needed for this test");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn ask(&self, format: &str) -> String {
        self.run(&["display-message", "-p", format])
    }

    pub(crate) fn rows(&self, options: &[&str]) -> Vec<String> {
        let text = self.run(&[&["capture-pane", "-p"], options].concat());
        text.lines().map(|row| row.trim_end().to_owned()).collect()
    }

    /// The cells, as this crate writes them, with the cursor and the modes.
    fn state(&self) -> (String, String) {
        let cells = screen(SIZE, self.rows(&["-e"]).join("\r\n")).snapshot().ansi;
        (cells, self.ask(&format!("#{{cursor_x}} #{{cursor_y}} {MODES}")))
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        if let Err(error) = self.command(&["kill-server"]).status() {
            eprintln!("cannot end the test's tmux server: {error}");
        }
    }
}

fn as_text(ansi: &str) -> String {
    screen(SIZE, ansi.trim_end().replace('\n', "\r\n")).snapshot().text()
}

fn until<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out");
        std::thread::sleep(Duration::from_millis(20));
    }
}

const BUSY: &str = "MAIN 中文 e\u{301}\r\n\x1b[1;4;38;5;99mstyled and long enough to wrap at the margin\
    \x1b[m\r\n$ \x1b[?1049h\x1b[H\x1b[48;2;1;2;3m alt \x1b[7m中\x1b[3;8r\x1b[?6h\x1b[2;5H\x1b[32mx\
    \x1b[?1h\x1b=\x1b[?1002;1006h\x1b[?25l\x1b[4h\x1b[?7l";

#[test]
fn tmux_is_in_the_same_state_after_a_restore() {
    for more in ["", "ab\n\n\n\n\n\nc", "\x1b[?1049lls"] {
        let direct = Tmux::showing([BUSY, more].concat().as_bytes());
        let restored = Tmux::showing(&[&screen(SIZE, BUSY).restore(), more.as_bytes()].concat());
        assert_eq!(restored.state(), direct.state(), "{more:?}");
    }
}

#[test]
fn tmux_is_left_as_it_was() {
    let written = [Leave::SAVE_TITLE, BUSY.as_bytes(), b"\x1b]2;theirs\x07\x1b]2;unfin"].concat();
    let mut leave = Leave::new();
    leave.watch(&written);
    let mine = b"\x1b]2;mine\x07";
    let left = Tmux::showing(&[mine.as_slice(), &written, &leave.undo()].concat());
    let question = format!("#{{pane_title}} {MODES}");
    assert_eq!(left.ask(&question), Tmux::showing(mine).ask(&question));
}

#[test]
fn tmux_has_each_line_once_after_history_and_a_restore() {
    let lines: Vec<String> = (1..=30).map(|line| line.to_string()).collect();
    let log = lines.join("\r\n");
    let history = history(log.as_bytes(), SIZE.parse().unwrap(), 100);
    let tmux = Tmux::showing(&[b"mine\r\n", &*history, &screen(SIZE, &log).restore()].concat());
    let rows = tmux.rows(&["-S", "-"]);
    assert_eq!(rows.join(" ").trim(), format!("mine {}", lines.join(" ")));
}

#[test]
fn tmux_and_the_emulator_agree_on_real_programs() {
    let file: String = (1..=50).map(|line| format!("{line}\t中 {}\n", "x".repeat(line))).collect();
    for (program, keys, mark) in [
        ("vim -u NONE -i NONE -n -N -c 'set nu hls' input", "/^30\rdd3kOnew", "INSERT"),
        ("less input", "/x\rGkk", "48"),
        ("top -d 1000", "", "Mem"),
    ] {
        let direct = Tmux::start(program, file.as_bytes());
        let recorded = || screen(SIZE, fs::read(direct.0.path().join("log")).unwrap());
        until(|| (!recorded().snapshot().text().is_empty()).then_some(()));
        direct.run(&["send-keys", "-l", keys]);
        // The program may still be drawing, in which case the next look differs and is retried.
        until(|| {
            let (ours, theirs) = (recorded(), direct.state());
            let text = ours.snapshot().text();
            let agree = text.contains(mark) && text == as_text(&theirs.0);
            (agree && Tmux::showing(&ours.restore()).state() == theirs).then_some(())
        });
    }
}
