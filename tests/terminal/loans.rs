//! While the user types, the keeper has their terminal on loan.
//!
//! A loan is short, so a test that must act within one tries again until it has.

use rustix::process::Signal;

use super::leaving::assert_as_new;
use super::{DETACH, assert_input, attach, detach, file};
use crate::support::{Home, Process, Terminal, wait_for, wait_until};

/// Stores its input. `r` draws in red with no cursor, `s` switches screens, and all else is a dot.
const EDITOR: &str = r#"stty raw -echo; printf ready; tee input | while key=$(dd bs=1 count=1 2>/dev/null); do
    case $key in r) printf '\r\n\033[31m\033[?25lRED';; s) printf '\033[?1049h\rOTHER';; *) printf .;; esac
done"#;

struct Typing {
    user: Terminal,
    client: Process,
    keeper: Process,
    home: Home,
}

impl Typing {
    fn begin(foreground: bool) -> Self {
        let home = Home::new();
        let mut user = if foreground {
            Terminal::run(home.command(&["run", "--name", "w", "--", "sh", "-c", EDITOR]), 80, 24)
        } else {
            home.start(&["--name", "w"], EDITOR);
            attach(&home, "w", "ready")
        };
        user.wait_text("ready");
        Self { client: user.process(), keeper: home.keeper("w"), user, home }
    }

    fn is_lent(&self) -> bool {
        self.keeper.descriptors().contains(&self.user.path())
    }

    /// Leaves no key on its way.
    fn type_until_lent(&mut self) {
        let mut typed = 0;
        wait_until("a loan", || {
            let (have_come, is_lent) = (file(&self.home, "input").len() == typed, self.is_lent());
            if have_come && !is_lent {
                self.user.type_in(b"a");
                typed += 1;
            }
            have_come && is_lent
        });
    }

    fn wait_until_back(&self) {
        wait_until("the loan to end", || !self.is_lent());
    }

    fn with_a_suspended_borrower() -> Self {
        wait_for("a suspension within a loan", || {
            let mut it = Self::begin(false);
            it.type_until_lent();
            it.keeper.suspend();
            it.is_lent().then_some(it)
        })
    }

    /// Has the worker take `key` while the client is suspended, which it stays.
    fn behind_the_clients_back(foreground: bool, key: &str) -> Self {
        wait_for("a key to get through within a loan", || {
            let mut it = Self::begin(foreground);
            it.type_until_lent();
            it.client.suspend();
            it.user.type_in(key.as_bytes());
            let has_come = || file(&it.home, "input").contains(key);
            wait_until("the key, or the loan's end", || has_come() || !it.is_lent());
            has_come().then_some(it)
        })
    }

    /// As that, with the echo on the user's screen too.
    fn drawn_in_red(foreground: bool) -> Self {
        wait_for("an echo to get through within a loan", || {
            let mut it = Self::behind_the_clients_back(foreground, "r");
            it.wait_until_back();
            it.user.read();
            it.user.text().contains("RED").then_some(it)
        })
    }
}

#[test]
fn a_key_and_its_echo_need_no_client_and_are_shown_once() {
    for (foreground, code) in [(false, 0), (true, 125)] {
        let Typing { mut user, client, home, .. } = Typing::drawn_in_red(foreground);
        client.signal(Signal::CONT);
        user.type_in(b"z");
        user.wait_text("RED.");
        assert_eq!(
            user.text().replace('\n', ""),
            super::screen(&home, "w")["text"].as_str().unwrap().replace('\n', "")
        );
        user.type_in(DETACH);
        assert_eq!(user.finish().code(), Some(code));
        assert!(user.text().contains("RED.\n"), "the client's last word begins a line");
        assert_as_new(&mut user);
    }
}

#[test]
fn what_a_keeper_drew_is_undone_even_if_it_never_says_so() {
    let Typing { mut user, client, keeper, home: _home } =
        wait_for("a death within a loan", || {
            let mut it = Typing::behind_the_clients_back(false, "r");
            let (keeper, path) = (it.keeper, it.user.path());
            let is_lent = || keeper.descriptors().contains(&path);
            it.user.until("the echo", |user| user.text().contains("RED") || !is_lent());
            keeper.suspend();
            is_lent().then_some(it)
        });
    keeper.kill();
    client.signal(Signal::CONT);
    assert_eq!(user.finish().code(), Some(125));
    assert_as_new(&mut user);
}

#[test]
fn what_a_keeper_drew_is_undone_by_a_client_that_is_terminated() {
    let mut it = Typing::begin(false);
    it.type_until_lent();
    it.user.type_in(b"r");
    it.user.wait_text("RED");
    it.client.signal(Signal::TERM);
    assert_eq!(it.user.finish().code(), Some(125));
    assert_as_new(&mut it.user);
}

#[test]
fn only_the_client_sets_a_mode() {
    let mut it = Typing::behind_the_clients_back(false, "s");
    it.home.wait_text("w", "OTHER");
    it.wait_until_back();
    it.user.read();
    assert!(!it.user.screen.is_alternate());

    it.client.signal(Signal::CONT);
    it.user.wait_text("OTHER");
    detach(&mut it.user);
    assert_as_new(&mut it.user);
}

#[test]
fn keys_for_the_shell_of_a_suspended_client_do_not_reach_the_worker() {
    let it = wait_for("a line within a loan", || {
        let mut it = Typing::begin(false);
        it.type_until_lent();
        it.client.suspend();
        it.user.reset_modes();
        let was_lent = it.is_lent();
        it.user.type_in(b"secret\n");
        was_lent.then_some(it)
    });
    it.wait_until_back();
    assert_eq!(super::input(&it.home, "w").trim_matches('a'), "");
    assert!(it.user.unread().ends_with("secret\n"));
}

#[test]
fn keys_wait_for_a_keeper_that_was_suspended_in_a_loan() {
    let mut it = Typing::with_a_suspended_borrower();
    // More than a terminal holds, so the client has had to read it.
    let text = "0123456789".repeat(10_000);
    it.user.type_in(text.as_bytes());
    it.keeper.signal(Signal::CONT);
    wait_until("the first keys", || file(&it.home, "input").contains("90"));
    assert!(text.starts_with(file(&it.home, "input").trim_start_matches('a')));
    detach(&mut it.user);
}

#[test]
fn a_terminal_that_the_keeper_may_not_open_stays_with_the_client() {
    let home = Home::new();
    let Some(mut run) = home.as_other_user() else { return };
    run.args([
        "run",
        "--",
        "sh",
        "-c",
        "stty raw -echo; printf ready; dd bs=1 count=10 2>/dev/null",
    ]);
    let (mut user, mut shown) = (Terminal::run(run, 80, 24), String::from("ready"));
    for key in '0'..='9' {
        user.wait_text(&shown);
        user.type_in(&[key as u8]);
        shown.push(key);
    }
    assert_eq!(user.finish().code(), Some(0));
    assert_eq!(user.text().trim(), shown);
}

#[test]
fn the_key_works_with_a_keeper_that_was_suspended_in_a_loan() {
    let mut it = Typing::with_a_suspended_borrower();
    it.user.type_in(b"last");
    it.user.until("the client to read", |user| !user.has_unread());
    it.user.type_in(b" words");
    detach(&mut it.user);

    // Whoever has the terminal next may make it raw too.
    it.user.make_raw();
    it.user.type_in(b"later");
    it.keeper.signal(Signal::CONT);
    it.wait_until_back();
    assert_eq!(it.user.unread(), "later");
    wait_until("what came before the key", || file(&it.home, "input").ends_with("alast words"));
}

#[test]
fn loans_end_when_the_typing_does() {
    let mut it = Typing::begin(false);
    it.type_until_lent();
    let (mut last, mut quiet_looks) = (String::new(), 0);
    wait_until("the client to sleep through several terms", || {
        let wakes = it.client.field("voluntary_ctxt_switches");
        quiet_looks = if wakes == last { quiet_looks + 1 } else { 0 };
        last = wakes;
        quiet_looks == 25 && !it.is_lent()
    });
    detach(&mut it.user);
}

#[test]
fn keys_keep_their_order_whoever_reads_them() {
    let home = Home::new();
    let id = home.start(&[], "stty raw -echo; printf ready; exec tee input");
    let (mut user, mut typed) = (attach(&home, &id, "ready"), String::new());
    let (paste, long) = ("\x1b[200~with \x1c in it\x1b[201~", "long ".repeat(99));
    let keys = ["a", "b", "é", "\r", "\x1b[A", "\x1b[98;5u", "\x1bx", "\x1b[I", paste, &long];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..150 {
        let key = random.choice(keys).unwrap();
        let (first, rest) = key.as_bytes().split_at(random.usize(..=key.len()));
        user.type_in(first);
        user.type_in(rest);
        typed += key;
        if random.bool() {
            user.until("the keys so far", |_| file(&home, "input").len() >= typed.len());
        }
    }
    user.until("the last key", |_| file(&home, "input").len() >= typed.len());
    assert_input(&home, &id, &typed);
    detach(&mut user);
}
