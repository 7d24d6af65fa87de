//! Starting the worker. The child waits before its exec until its record, log and socket exist, and the holder
//! has all that a successor needs.

use std::convert::Infallible;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::{env, io};

use exeunt_detached::{Owner, Root, Runner, describe, ignore, report};
use exeunt_exit_evidence::StorageError;
use exeunt_pty_supervisor::handover::{Descriptors, SessionTerminal};
use exeunt_pty_supervisor::{
    self as supervisor, GateError, Grouping, LaunchError, Mode, Process, ProcessId, Spec,
};

use super::plan::terminal_of;
use super::serve::Listener;
use super::supervise::{self, Beginning};
use super::tty::Tty;
use super::{
    Fanout, Handover, Keeper, KeeperMode, Parts, Plan, STEP_TIMEOUT, Starter, claim, environment,
    pump, ssh_agent, starter, terminal_size, viewing,
};
use crate::backend::{Io, Rules, Stdin};
use crate::connection::Connection;
use crate::holder::{Held, Shared, Slot};
use crate::home::Home;
use crate::log::Staging;
use crate::protocol::{Launch, Reply, VERSION};
use crate::role::is_keeper;
use crate::systemd::{Cgroup, PendingScope};
use crate::{HostError, Notes, Start, WORKER_ID_VARIABLE, failpoint, os};

impl<E: Into<HostError>> From<E> for Reply {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// What a first keeper has before it starts the worker.
#[derive(Default)]
pub(super) struct Launcher {
    pub mode: KeeperMode,
    pub terminals: Terminals,
    pub holder: Option<ProcessId>,
    pub handover: Arc<Handover>,
    pub scope: Option<PendingScope>,
    /// Takes the place of the standard input that the request names.
    pub input: Option<File>,
}

/// The session's controlling terminal, which its leader has to open before it forks.
#[derive(Default)]
pub(super) struct Terminals {
    pty: Option<Result<SessionTerminal, LaunchError>>,
    /// A worker on pipes that gets no `/dev/tty` runs without.
    tty: Option<io::Result<Tty>>,
}

impl Terminals {
    pub(super) fn open(start: &Start) -> Self {
        let size = terminal_of(&start.io).map(|size| terminal_size(size, &start.appearance));
        let view = start.view.as_ref().filter(|view| view.foreground && size.is_none());
        Self {
            pty: size.map(|size| SessionTerminal::open(size, Mode::Canonical)),
            tty: view.map(|view| Tty::open(view.size.unwrap_or_default())),
        }
    }
}

/// Starts the worker, replies on `connection`, and supervises the worker until it has ended.
pub(super) async fn run(
    root: &Root,
    request: Launch,
    mut connection: Connection,
    mut launcher: Launcher,
) -> Result<(), HostError> {
    let (clients, background) = (Owner::new("clients"), Owner::new("keeper"));
    let handover = Arc::clone(&launcher.handover);
    if starter::is_awaited(&request.start) {
        connection = connection.with_socket(|socket| handover.hold_copy(Slot::Starter, socket));
    }
    // A refusal is no failure of the keeper's. After a panic no answer is sent, so the client seals.
    let launch = async { Ok::<_, Infallible>(launcher.launch(&request, &background.runner())) };
    let (keeper, process, listener) =
        match root.step("start the worker", STEP_TIMEOUT, launch).await? {
            Ok(launched) => launched,
            Err(refusal) => {
                handover.release(Slot::Shared);
                return connection
                    .writer
                    .send(&refusal)
                    .await
                    .map_err(HostError::cannot("refuse a start"));
            }
        };
    tracing::info!(id = %keeper.id, pid = process.pid(), "worker started");
    supervise::announce(root, &keeper).await;
    let told = connection.writer.send(&Reply::Worker(keeper.worker())).await;
    ignore(told, "the worker outlives whoever started it");

    match &request.start.view {
        // It joins before the first read, so that it misses nothing.
        Some(view) => {
            let session = viewing::join_here(&keeper, view, true, connection);
            clients
                .runner()
                .with_context(keeper.id.to_string())
                .run_detached("attachment", |_| session);
        }
        None => drop(connection),
    }
    if let Some(scope) = launcher.scope.filter(|scope| !scope.is_finished()) {
        background
            .runner()
            .run_detached("move to the scope", |_| move_late(Arc::clone(&keeper), scope));
    }
    claim::save(&keeper, request.start);
    let beginning =
        Beginning { process, listener: Some(listener), linger_listener: None, clients, background };
    supervise::run(keeper, beginning).await
}

impl Launcher {
    /// The error is the reply that refuses the start.
    fn launch(
        &mut self,
        request: &Launch,
        runner: &Runner,
    ) -> Result<(Arc<Keeper>, Process, Listener), Reply> {
        let Launch { version, home, limits, start, .. } = request;
        if *version != VERSION {
            let versions =
                format!("the keeper speaks protocol {VERSION}, and its client {version}");
            return Err(HostError::Unsupported(versions).into());
        }
        let named_home = Home::open(Path::new(home), *limits)?;
        let home = report(named_home.following_renames(), "hold the state directory")
            .unwrap_or(named_home.clone());
        let rules = Rules::compile(&start.status_rules)?;
        if rules.is_some() && cfg!(not(feature = "emulator")) {
            return Err(HostError::Unsupported("status rules need the emulator".to_owned()).into());
        }
        let cgroup = PendingScope::cgroup_for(self.scope.as_ref(), start.memory)?;
        let mut tty =
            self.terminals.tty.take().and_then(|tty| report(tty, "open a /dev/tty for a worker"));
        let is_job = tty.is_some() || terminal_of(&start.io).is_some();
        let agent = ssh_agent::wanted(start, &named_home);
        let mut spec = self.spec(start, is_job)?;
        if agent.is_some() {
            spec = spec.env(ssh_agent::VARIABLE, named_home.agent_link(start.id.incarnation()));
        }

        let (mut claimed, mut created) = (None, None);
        let spawned = spec.spawn_for_handover(runner, |leader, descriptors| {
            report(
                tty.as_mut().map_or(Ok(()), |tty| tty.give_to(leader.pid)),
                "give a worker its /dev/tty",
            );
            let notes = self.place(leader, cgroup.as_ref(), start)?;
            let plan = Plan::new(request, leader, self.holder, is_job, agent);
            let shared = self.hand_over(&home, &plan, descriptors, tty.as_ref());
            let record = claimed.insert(claim::claim(&named_home, start, leader.pid, notes)?);
            failpoint::reach("claimed");
            report(shared.append(record), "leave a copy of the record");
            let log = plan.intake(plan.create_files(&home)?, &self.handover, &shared)?;
            let listener = Listener::open(&named_home.socket(start.id.incarnation()))?;
            self.handover.hold_copy(Slot::Listener, &listener);
            created = Some((plan, shared, log, listener));
            Ok(())
        });
        let (mut process, record, (plan, shared, log, listener)) = match (spawned, claimed, created)
        {
            (Ok(process), Some(record), Some(created)) => (process, record, created),
            (failed, claimed, _) => {
                if let Some(record) = claimed {
                    report(claim::retract(&named_home, record), "take back a start");
                }
                return Err(match failed {
                    Err(GateError::Refused(refusal)) => refusal,
                    Err(GateError::Launch(error)) => error.into(),
                    Ok(_) => HostError::Internal("the worker passed no gate".to_owned()).into(),
                });
            }
        };
        self.handover.release(Slot::Gate);
        failpoint::reach("launched");
        failpoint::arm(&process.control());
        if self.mode != KeeperMode::Thread {
            // A directory that is somebody's working directory cannot be unmounted.
            report(env::set_current_dir("/"), "leave the working directory");
        }

        let fanout = Fanout::new(&plan, log.writer.path(), rules, shared.clone());
        let (mode, handover, starter) = (self.mode, Arc::clone(&self.handover), Starter::new(tty));
        let parts = Parts { home, mode, plan, record, handover, shared, log, fanout, starter };
        Ok((Keeper::new(parts, &mut process), process, listener))
    }

    fn spec(&mut self, start: &Start, is_job: bool) -> Result<Spec, HostError> {
        let mut spec = Spec::new(&start.program).args(&start.args);
        if let Some(cwd) = &start.cwd {
            spec = spec.cwd(cwd).env("PWD", cwd);
        }
        let (inherited, given) = start.env.split_at(start.inherited.min(start.env.len()));
        spec = spec.envs(inherited.iter().cloned());
        if terminal_of(&start.io).is_some() {
            spec = environment::describe_terminal(spec);
        }
        spec = spec.envs(given.iter().cloned());
        spec = spec.env(WORKER_ID_VARIABLE, start.id.to_string());
        let grouping = if is_job { Grouping::OwnGroup } else { Grouping::OwnSession };
        spec = match (self.input.take(), self.terminals.pty.take(), &start.io) {
            (Some(input), ..) => spec.pipes(input, grouping),
            (None, Some(terminal), _) => spec.session_terminal(terminal?),
            (None, None, Io::Pty(size)) => {
                spec.pty(terminal_size(*size, &start.appearance), Mode::Canonical)
            }
            (None, None, Io::Pipes(stdin)) => spec.pipes(open(stdin)?, grouping),
        };
        Ok(match self.mode {
            KeeperMode::First { umask } => spec.umask(umask).lead_session(),
            KeeperMode::Successor | KeeperMode::Thread => spec.die_with_thread(),
        })
    }

    /// Puts the child in its cgroup, and gives the notes that say where it runs.
    fn place(
        &self,
        leader: ProcessId,
        cgroup: Option<&Cgroup>,
        start: &Start,
    ) -> Result<Notes, HostError> {
        ignore(os::prefer_for_oom_kill(leader.pid), "the kernel then goes by size alone");
        let mut notes = Notes::default();
        (notes.in_process, notes.holder) = (self.mode == KeeperMode::Thread, self.holder);
        notes.cgroup =
            match cgroup.map(|cgroup| cgroup.add(leader.pid).map(|()| cgroup.to_string())) {
                Some(added) if start.memory.is_some() => {
                    Some(added.map_err(HostError::cannot("limit its memory"))?)
                }
                added => added.and_then(|added| report(added, "put a worker in its cgroup")),
            };
        Ok(notes)
    }

    /// From here on a successor takes our place. If that cannot be arranged, the worker runs with none.
    fn hand_over(
        &self,
        home: &Home,
        plan: &Plan,
        process: Descriptors,
        tty: Option<&Tty>,
    ) -> Shared {
        if !self.handover.has_holder() || process.pidfd.is_none() {
            return Shared::none();
        }
        let hand_over = || {
            let shared = Shared::create(plan.leader.pid)?;
            shared.append(plan)?;
            let observer =
                home.store().promise_observer(plan.id.incarnation()).map_err(io::Error::other)?;
            let (reader, writer) = Staging::pipe(pump::longest_read(plan.size.is_some()))?;
            let mut held = Held::default();
            for (slot, fd) in [
                (Slot::Shared, shared.copy_fd()?),
                (Slot::Observer, Some(observer.into())),
                (Slot::Home, Some(File::open(home.path())?.into())),
                (Slot::Pidfd, process.pidfd),
                (Slot::Gate, process.gate),
                (Slot::Terminal, process.terminal),
                (Slot::Stdin, process.stdin),
                (Slot::Stdout, process.stdout),
                (Slot::Stderr, process.stderr),
                (Slot::StagingReader, Some(reader)),
                (Slot::StagingWriter, Some(writer)),
                (Slot::Tty, tty.map(Tty::copy_master).transpose()?),
            ] {
                held.replace(slot, fd);
            }
            self.handover.hold(held).map(|()| shared)
        };
        report(hand_over(), "hand the worker to the holder").unwrap_or_else(Shared::none)
    }
}

/// Moves the worker to a scope that came after its start.
async fn move_late(keeper: Arc<Keeper>, scope: PendingScope) -> io::Result<()> {
    if let Some(cgroup) = scope.catch_up(is_keeper).await? {
        keeper.note(|notes| notes.cgroup = Some(cgroup.to_string()));
    }
    Ok(())
}

fn open(stdin: &Stdin) -> Result<supervisor::Stdin, HostError> {
    Ok(match stdin {
        Stdin::Empty => supervisor::Stdin::Null,
        Stdin::Open => supervisor::Stdin::Piped,
        Stdin::File(path) => {
            let file =
                File::open(Path::new(path)).map_err(StorageError::of("read", Path::new(path)));
            file.map_err(|error| HostError::Invalid(describe(&error).to_string()))?.into()
        }
    })
}
