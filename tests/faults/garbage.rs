//! The parsers that we wrote, given seeded garbage. None may panic or hang, or harm anything else.

use std::fmt::{Debug, Display};
use std::fs;
use std::io::{Read, Write};
use std::mem::ManuallyDrop;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::str::FromStr;
use std::sync::Once;

use exeunt_error_boundary::Sink;
use exeunt_exit_evidence::{ExitSource, Timestamp, WorkerId};
use exeunt_host::{
    Cursor, Feed, Host, HostError, Input, Keepers, Limits, LocalHost, LogQuery, View,
};
use exeunt_pty_supervisor::Signal;
use exeunt_screen::{DetachKey, Key, Size};
use fastrand::Rng;
use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;

use super::mutation::{cases, mutated};
use crate::support::{DEADLINE, Home};

const ID: &str = "a.b-9@01maqejactmcj80q9xy7pf2v0n";

fn reads_back<T: FromStr<Err: Debug + Display> + Display + PartialEq + Debug>(sound: &[&str]) {
    sound.iter().for_each(|text| drop(text.parse::<T>().unwrap()));
    for mut rng in cases(3000) {
        let text = mutated(rng.choice(sound).unwrap().as_bytes(), &mut rng);
        let text = String::from_utf8_lossy(&text);
        match text.parse::<T>() {
            Ok(value) => assert_eq!(value.to_string().parse::<T>().ok(), Some(value), "{text:?}"),
            Err(error) => {
                assert!(!error.to_string().contains(char::is_control), "{text:?}: {error}")
            }
        }
    }
}

#[test]
fn text_is_refused_in_one_line_or_reads_back_as_it_is_written() {
    reads_back::<WorkerId>(&[ID]);
    reads_back::<Cursor>(&["01maqejactmcj80q9xy7pf2v0n.120"]);
    reads_back::<Timestamp>(&["2026-02-28T23:59:59.123456Z"]);
    reads_back::<Size>(&["80x24"]);
    reads_back::<Signal>(&["SIGTERM", "int", "9"]);
    reads_back::<Key>(&["C-c", "M-S-Up", "F12", "Enter", "C-M--", "é", "^C"]);
    reads_back::<DetachKey>(&["C-\\", "C-a"]);
}

/// A call that hangs keeps a thread, which a runtime would wait for if it were dropped.
fn within_the_deadline(work: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let runtime = ManuallyDrop::new(runtime);
    runtime.block_on(async { tokio::time::timeout(DEADLINE, work).await }).expect("it hangs");
    drop(ManuallyDrop::into_inner(runtime));
}

fn host_in(home: &Home) -> LocalHost {
    // With no subscriber, its warnings would go past the harness to stderr.
    static QUIET: Once = Once::new();
    QUIET.call_once(|| drop(Sink::new("garbage").stderr(false).install().unwrap()));
    LocalHost::open(home.state(), Keepers::ThisProgram, Limits::default()).unwrap()
}

/// The host contains a panic, and reports it.
#[track_caller]
fn calm<T>(result: Result<T, HostError>) -> Option<T> {
    result.map_err(|error| assert!(!error.to_string().contains("panic"), "{error}")).ok()
}

async fn drain<T>(feed: Result<Feed<T>, HostError>) {
    let Some(mut feed) = calm(feed) else { return };
    while feed.next().await.and_then(calm).is_some() {}
}

#[test]
fn a_damaged_file_costs_only_what_is_in_it() {
    let (sound, home) = (Home::new(), Home::new());
    let work = r"printf '\033]7501;state=done\007'; seq 1500; seq 1500 >&2; exit 5";
    let ids = [&["--pty"][..], &["--pipe", "--key", "k", "--log-limit", "8KiB"]].map(|options| {
        let id = sound.start(options, work);
        sound.wait(&id);
        id.parse::<WorkerId>().unwrap()
    });
    sound.wait_until_nothing_runs();
    sound.events();
    let script = "cd state; rm -r logs; printf 00000000000000000000000001 > evidence/fences/horizon
        find . -type f -size +0";
    let files = sound.bash(script).passes().text();
    let files =
        Vec::from_iter(files.lines().map(|it| (it, fs::read(sound.state().join(it)).unwrap())));

    for mut rng in cases(250) {
        for (name, contents) in &files {
            let path = home.state().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents).unwrap();
        }
        let (name, contents) = rng.choice(&files).unwrap();
        let path = home.state().join(name);
        if rng.u8(..4) == 0 {
            let mut stem = mutated(path.file_stem().unwrap().as_encoded_bytes(), &mut rng);
            stem.retain(u8::is_ascii_alphanumeric);
            let extension = path.extension().unwrap_or_default().to_str().unwrap();
            let stray =
                format!("{:0>1$}.{extension}", str::from_utf8(&stem).unwrap(), rng.usize(19..21));
            fs::write(path.with_file_name(stray), contents).unwrap();
        } else {
            fs::write(&path, mutated(contents, &mut rng)).unwrap();
        }
        let host = host_in(&home);
        within_the_deadline(async {
            calm(host.list().await).unwrap();
            drain(host.events(None, false).await).await;
            calm(host.seal(&ID.parse().unwrap()).await);
            for id in &ids {
                let ending = calm(host.status(id).await).unwrap().verdict.ending();
                let is_its_record = name.ends_with(&format!("records/{}", id.incarnation()));
                assert!(ending.is_some() || is_its_record, "{name} cost the exit of {id}");
                drain(host.log(id, LogQuery::default()).await).await;
                drain(host.log(id, LogQuery::default().tail(3)).await).await;
                calm(host.screen(id).await);
                calm(host.remove(id, true).await);
            }
            // Damage can turn a record's name into another valid one.
            for renamed in host.list().await.unwrap() {
                assert!(name.ends_with(&format!("records/{}", renamed.id.incarnation())), "{name}");
                assert!(!ids.contains(&renamed.id), "{name} kept {} from going", renamed.id);
                calm(host.remove(&renamed.id, true).await);
            }
            assert_eq!(host.list().await.unwrap(), [], "{name} keeps a record from being removed");
        });
        fs::remove_dir_all(home.state()).unwrap();
    }
}

/// The frames of a conversation. Those that are not JSON are bytes, and one is mutated.
fn on_the_wire(conversation: &[&str], rng: &mut Rng) -> Vec<u8> {
    let (mut wire, victim) = (Vec::new(), rng.usize(..=conversation.len()));
    for (at, body) in conversation.iter().enumerate() {
        let kind = if body.starts_with(['{', '"']) { 0 } else { rng.u8(1..=2) };
        let body =
            if at == victim { mutated(body.as_bytes(), rng) } else { body.as_bytes().into() };
        wire.extend((body.len() as u32 + 1).to_be_bytes().into_iter().chain([kind]).chain(body));
    }
    if victim == conversation.len() { mutated(&wire, rng) } else { wire }
}

#[test]
fn no_request_harms_a_keeper() {
    let send = r#"{"send":[{"keys":["C-a"],"submit":true,"eof":false,"patience":{"secs":1,"nanos":5}},2]}"#;
    let attach = r#"{"attach":{"size":{"cols":9,"rows":3},"history":7,"offsets":true}}"#;
    let conversations: &[&[&str]] = &[
        &[r#""status""#],
        &[r#""follow""#, "x"],
        &[r#""screen""#],
        &[r#"{"resize":{"cols":20,"rows":5}}"#],
        &[send, "hi"],
        &[attach, "keys", r#"{"resized":{"cols":30,"rows":2}}"#, r#""eof""#],
    ];
    let home = Home::new();
    let id = home.start_ready(&[], "stty raw -echo; echo ready; exec cat");
    let socket = home.state().join("live").join(id.split_once('@').unwrap().1);
    let mut carried_out = 0;
    for mut rng in cases(1500) {
        let mut line = UnixStream::connect(&socket).unwrap();
        let wire = on_the_wire(rng.choice(conversations).unwrap(), &mut rng);
        line.set_read_timeout(Some(DEADLINE)).unwrap();
        line.write_all(&wire).and_then(|()| line.shutdown(Shutdown::Write)).unwrap();
        let mut answer = Vec::new();
        if let Err(error) = line.read_to_end(&mut answer) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset, "{wire:?}");
        }
        carried_out += usize::from(String::from_utf8_lossy(&answer).contains("delivered"));
    }
    assert!(carried_out > 0, "the sound requests are out of date");
    assert_eq!(home.run(&["stop", "--json", &id]).passes().json()["exit"]["name"], "SIGTERM");
    assert_eq!(home.diagnostics().lines().find(|line| line.contains("panic")), None);
}

#[test]
fn no_reply_harms_a_client() {
    let home = Home::new();
    let id: WorkerId = home.start_ready(&[], "seq 50; echo ready; exec cat").parse().unwrap();
    let (host, socket) =
        (host_in(&home), home.state().join("live").join(id.incarnation().to_string()));
    let hello = format!(r#"{{"hello":{{"version":1,"id":"{id}"}}}}"#);
    let repaint = r#"{"repaint":{"offset":90,"size":{"cols":9,"rows":3},"main_row":2}}"#;
    let conversations: [&[&str]; 3] = [
        &[r#""done""#, repaint, "text", r#"{"reached":7}"#, r#"{"missed":{"start":7,"end":9}}"#],
        &[
            r#"{"progress":{"end":90,"reports":1,"reported":3}}"#,
            r#"{"progress":{"end":99,"reports":1}}"#,
        ],
        &[r#"{"delivered":{"offset":3,"written":2}}"#],
    ];
    for mut rng in cases(300) {
        within_the_deadline(async {
            fs::remove_file(&socket).unwrap();
            let (impostor, which) =
                (tokio::net::UnixListener::bind(&socket).unwrap(), rng.usize(..3));
            let greeting =
                [&(hello.len() as u32 + 1).to_be_bytes()[..], &[0], hello.as_bytes()].concat();
            let wire = [greeting, on_the_wire(conversations[which], &mut rng)].concat();
            // A client that has heard it all may call again, and is then turned away.
            let answer = async {
                let mut lines = Vec::new();
                for wire in
                    std::iter::once(&wire[..]).chain(std::iter::repeat(&[0, 0, 0, 1, 9][..]))
                {
                    let (mut line, _) = impostor.accept().await.unwrap();
                    let said = line.write_all(wire).await.and(line.shutdown().await);
                    exeunt_detached::ignore(said, "a client may hang up");
                    lines.push(line);
                }
            };
            let ask = async {
                match which {
                    0 => {
                        drain(
                            host.attach(&id, View::default().history(9)).await.map(|it| it.output),
                        )
                        .await
                    }
                    1 => drain(host.log(&id, LogQuery::default().follow(true)).await).await,
                    _ => drop(calm(host.send(&id, Input::text("hi")).await)),
                }
            };
            tokio::select! { () = answer => {}, () = ask => {} }
        });
    }
}

#[test]
fn the_settings_editor_changes_one_host_or_nothing() {
    let sound = [
        "# mine\nreceipts = 12\n\n[hosts.old] # it\nssh = 'a'\n\n[hosts.\"b.c\"]\ncommand = [\n 'x', # y\n]\n",
        "\u{feff}hosts = { old = { ssh = \"a\" }, b = { ssh = '''\nb''' } }\r\nlog_limit = '4 B'",
        "hosts.old.ssh = 'a'\nhosts.b.ssh = \"é\"\nhosts.old.patience = '3s'\n",
    ];
    let home = Home::with_settings("");
    let (file, mut edits) = (home.state().join("config.toml"), 0);
    let parsed = |text: &[u8]| str::from_utf8(text).unwrap().parse::<toml::Table>().unwrap();
    for mut rng in cases(120) {
        let before = mutated(rng.choice(sound).unwrap().as_bytes(), &mut rng);
        fs::write(&file, &before).unwrap();
        let edit: &[&str] = if rng.bool() { &["rm", "old"] } else { &["add", "new", "--ssh", "n"] };
        let (ran, after) = (home.run(&[&["host"], edit].concat()), fs::read(&file).unwrap());
        if ran.status.success() {
            let [before, after] = [before, after].map(|text| {
                let mut settings = parsed(&text);
                let hosts = settings.remove("hosts").map(|hosts| hosts.try_into().unwrap());
                let mut hosts: toml::Table = hosts.unwrap_or_default();
                (hosts.remove(edit[1]).is_some(), hosts, settings)
            });
            assert_eq!((!before.0, before.1, before.2), after);
            edits += 1;
        } else {
            assert!(!ran.code(1).stderr.contains("panic") && after == before);
        }
    }
    assert!(edits > 10, "the sound settings are out of date");
}
