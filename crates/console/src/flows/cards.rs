//! Running a card's command as a worker, on its conversation's host.

use std::env;

use exeunt_client::{Io, Launch, Target};
use exeunt_detached::{BoxError, Failure, OperationId, describe};
use exeunt_host::Worker;
use exeunt_sys::failpoint;

use super::Shell;
use super::output::{LogTail, Tail, while_it_writes};

/// What a card keeps. Made valid UTF-8, it still fits a message.
const OUTPUT: Tail = Tail { lines: 2000, bytes: 64 << 10 };

enum CardRun {
    Not(Failure),
    To(Box<Worker>),
}

impl Shell {
    pub(super) fn run_card(&self, id: OperationId) {
        let running = async move |shell: Shell| shell.run_to_exit(id).await;
        self.run_cancellable("run a command", running, move |state, ran| match ran {
            Ok(CardRun::Not(fault)) => state.not_run(id, &fault),
            Ok(CardRun::To(worker)) => state.ran(id, Ok(*worker)),
            Err(fault) => state.ran(id, Err(fault)),
        });
    }

    async fn run_to_exit(&self, card: OperationId) -> Result<CardRun, BoxError> {
        let asked = self.update(|state| {
            state.card(card).map(|it| (it.command.clone(), it.directory.clone(), it.on.clone()))
        });
        let Some((command, directory, on)) = asked else {
            return Ok(CardRun::Not(Failure::new("its card was put away first")));
        };
        let host = &*self.services.client.hosts().get(on.as_ref())?;
        let program = env::var_os("SHELL")
            .filter(|it| !it.is_empty() && on.is_none())
            .unwrap_or_else(|| "sh".into());
        let launch = Launch::new([program, "-c".into(), command.into()]);
        let launch = Launch { cwd: Some(directory), io: Io::Pipes, on, ..launch };
        let id = match self.services.client.start(&launch, None).await {
            Ok(started) => started.worker.target.id().ok_or("it has no id")?,
            Err(error) => match error.id().filter(|_| error.is_in_doubt()) {
                Some(id) => id.parse::<Target>()?.id().ok_or("it has no id")?,
                None => return Ok(CardRun::Not(Failure::new(error))),
            },
        };

        let look = || async {
            failpoint::reach_async("card").await?;
            let LogTail { text, is_whole } =
                self.tail(&Target::of(launch.on.as_ref(), &id), OUTPUT).await?;
            self.update(|state| {
                state.card(card).map(|it| (it.output, it.is_whole) = (text, is_whole))
            });
            Ok(())
        };
        // The exit settles the card, whatever becomes of its output.
        let worker = tokio::select! {
            worker = host.wait(&id) => worker,
            _ = while_it_writes(host, &id, look) => host.wait(&id).await,
        };
        if let Err(fault) = look().await {
            let output = format!("[its output cannot be read: {}]", describe(&*fault));
            self.update(|state| state.card(card).map(|it| it.output = output));
        }
        Ok(CardRun::To(worker?.into()))
    }
}
