//! The work that is drawn from the seed, and the scripts that do it.

use std::fs;

use fastrand::Rng;
use serde_json::{Value, json};

use super::arena::{Arena, Site};
use super::output::Output;
use super::queue::Queue;

/// Takes its job's name, the numbers to write, the seconds to pause halfway, how to end, and its
/// [`Habit`].
pub(super) const WORKER: &str = r#"
echo "$EXEUNT_WORKER_ID $$" >> "truth/$1"
[ $(($2 % 2)) = 0 ] || trap '' HUP PIPE
[ $5 != Daemonizes ] || (setsid sleep 900 < /dev/null > /dev/null 2>&1 &)
half=$(seq -s , $2),; printf %s $half
rest() { sleep $3; printf %s $half >&2; }
if [ $5 = WritesThroughChild ]; then rest "$@" & else rest "$@"; fi
: > "truth/$1.ended"
[ $4 != signal ] || kill -s USR1 $$
exit $4
"#;

/// Its message is its task's name and the levels below it. A child's name has one letter more.
pub(super) const TURN: &str = r#"
read -r name levels
echo "$EXEUNT_WORKER_ID $$" >> "truth/$name"
[ $levels = 0 ] || for child in ${name}a ${name}b; do
    until exeunt task spawn --key $child "$child $((levels - 1))" -- sh turn.sh; do sleep 0.05; done
done > /dev/null 2>&1
printf 'result of %s' $name
"#;

/// Keeps libfaketime out of a worker. Its processes share memory, and the kill of one can crash another.
const TRUE_CLOCK: &str = "--env=LD_PRELOAD=";

#[derive(Debug)]
pub(super) struct Job {
    pub name: String,
    pub kind: Kind,
}

#[derive(Debug)]
pub(super) enum Kind {
    Worker(Worker),
    Tree { levels: u32, in_background: bool },
    Queue(Queue),
}

#[derive(Debug)]
pub(super) struct Worker {
    pub site: Site,
    pub start: Start,
    /// It is started with a key, until it is known to have started. Otherwise it is tried once.
    pub keyed: bool,
    pub pty: bool,
    pub numbers: usize,
    pub pause_ms: u32,
    /// Without one it signals itself.
    pub code: Option<u8>,
    pub then: Then,
    pub habit: Habit,
    /// Another worker runs and ends under its name first.
    pub reuses_name: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Habit {
    Plain,
    /// A child writes the second half of its output, after its own exit.
    WritesThroughChild,
    /// It leaves a process running in another session.
    Daemonizes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Detached,
    Foreground,
    Dispatch,
}

/// What its owner does once it has started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Then {
    Leave,
    Wait,
    Follow,
    Stop,
}

/// A worker's own note that it began.
#[derive(Debug)]
pub(super) struct Run {
    pub id: String,
    pub pid: String,
}

impl Job {
    pub(super) fn draw(number: usize, rng: &mut Rng) -> Self {
        let name = format!("j{number}");
        let kind = match rng.u32(..24) {
            0 => Kind::Tree { levels: rng.u32(1..=2), in_background: rng.bool() },
            1 => Kind::Queue(Queue::draw(&name, rng)),
            _ => Kind::Worker(Worker::draw(rng)),
        };
        Self { name, kind }
    }

    pub(super) fn workers(&self) -> usize {
        match &self.kind {
            Kind::Queue(queue) => queue.tasks.len(),
            Kind::Worker(_) | Kind::Tree { .. } => self.names().len(),
        }
    }

    /// Its own name, and those of the tasks below it.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names = vec![self.name.clone()];
        if let Kind::Tree { levels, .. } = self.kind {
            for parent in 0..(1 << levels) - 1 {
                names.extend(["a", "b"].map(|letter| names[parent].clone() + letter));
            }
        }
        names
    }
}

impl Worker {
    fn draw(rng: &mut Rng) -> Self {
        use {Habit::*, Start::*, Then::*};
        Self {
            site: if rng.u32(..8) == 0 { Site::Far } else { Site::Near },
            start: [Detached, Detached, Foreground, Dispatch, Dispatch][rng.usize(..5)],
            keyed: rng.u32(..4) > 0,
            pty: rng.bool(),
            numbers: if rng.u32(..8) == 0 { rng.usize(1..8000) } else { rng.usize(1..200) },
            pause_ms: rng.u32(..300),
            code: Some(rng.u8(..120)).filter(|_| rng.u32(..8) > 0),
            then: [Leave, Wait, Wait, Follow, Stop][rng.usize(..5)],
            habit: [Plain, Plain, Plain, Plain, WritesThroughChild, Daemonizes][rng.usize(..6)],
            reuses_name: rng.u32(..6) == 0,
        }
    }

    /// A run under the same name, with a status that no other has.
    pub(super) fn predecessor(&self, name: &str) -> Vec<String> {
        let (on, key) = (self.site.flag(), format!("--key={name}.before"));
        ["run", "-d", TRUE_CLOCK, on, &key, "--name", name, "--", "sh", "-c", "exit 121"]
            .map(str::to_owned)
            .into()
    }

    pub(super) fn arguments(&self, name: &str, dir: &str) -> Vec<String> {
        let Self { numbers, pause_ms, habit, .. } = self;
        let start = match self.start {
            Start::Detached => "run -d",
            Start::Foreground => "run",
            Start::Dispatch => "dispatch",
        };
        let on = if self.site == Site::Far { "--on far" } else { "" };
        let key = if self.keyed { format!("--key {name}") } else { String::new() };
        let io = if self.pty { "--pty" } else { "--pipe" };
        let ending = self.code.map_or("signal".to_owned(), |code| code.to_string());
        let words = format!(
            "{start} {on} {key} {io} --name {name} --cwd={dir} {TRUE_CLOCK} \
             -- sh worker.sh {name} {numbers} 0.{pause_ms:03} {ending} {habit:?}"
        );
        words.split_whitespace().map(str::to_owned).collect()
    }

    /// All that it writes, if it is left alone.
    pub(super) fn output(&self) -> Output {
        let half = String::from_iter((1..=self.numbers).map(|number| format!("{number},")));
        match self.pty {
            true => Output { stdout: half.repeat(2), stderr: String::new() },
            false => Output { stdout: half.clone(), stderr: half },
        }
    }

    /// How it ends, if it is left alone.
    pub(super) fn exit(&self) -> Value {
        match self.code {
            Some(code) => json!({"kind": "code", "code": code}),
            None => {
                let signal = rustix::process::Signal::USR1.as_raw();
                json!({"kind": "signal", "signal": signal, "name": "SIGUSR1"})
            }
        }
    }
}

/// The runs of the worker or turn of that name, by their own account.
pub(super) fn runs(arena: &Arena, name: &str) -> Vec<Run> {
    let notes = fs::read_to_string(arena.dir.join("truth").join(name)).unwrap_or_default();
    let notes = notes.lines().filter_map(|line| line.split_once(' '));
    notes.map(|(id, pid)| Run { id: id.to_owned(), pid: pid.to_owned() }).collect()
}

impl Run {
    /// Whether that process is this worker, or descends from it.
    pub(super) fn owns(&self, pid: impl std::fmt::Display) -> bool {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(&self.id)
    }
}

pub(super) fn reached_its_end(arena: &Arena, name: &str) -> bool {
    arena.dir.join(format!("truth/{name}.ended")).exists()
}

/// The id in a line of JSON, without its host.
pub(super) fn id_in(line: &Value) -> &str {
    line["id"].as_str().unwrap_or_default().trim_start_matches("far/")
}
