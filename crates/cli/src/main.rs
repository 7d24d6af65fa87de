//! The `exeunt` command: arguments, printing and the user's terminal. What each verb means is in
//! `exeunt-client`.

mod app;
mod attendant;
mod commands;
mod diagnostics;
mod os;
mod out;
mod session;
mod status;
mod table;
mod usage;
mod words;

use std::convert::Infallible;
use std::process::ExitCode;

use exeunt_client::Error;
use exeunt_detached::guarded;

use crate::app::App;
use crate::commands::{Cli, Command, Verb};
use crate::out::Out;
use crate::session::Interrupt;
use crate::status::Convention;

fn main() -> ExitCode {
    exeunt_host::become_keeper_if_asked(diagnostics::install_in_keeper);
    let cli = match Cli::from_arguments() {
        Ok(cli) => cli,
        Err(refusal) => return usage::refuse(refusal).into(),
    };
    let out = Out::new(cli.json);
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            let error = Error::cannot("start a runtime")(error);
            return out.error(&error, cli.verb.convention()).into();
        }
    };
    let (status, interrupt) = match cli.verb {
        Verb::Command(command) => runtime.block_on(run(command, out)),
        Verb::Aid(aid) => {
            (out.conclude(runtime.block_on(aid.run(&out)), Convention::PLAIN).into(), None)
        }
    };
    // A read of standard input may still be waiting, and cannot be interrupted.
    runtime.shutdown_background();
    if let Some(interrupt) = interrupt {
        interrupt.raise();
    }
    status
}

/// Gives the status, and the signal that we are to die of instead.
async fn run(command: Command, mut out: Out) -> (ExitCode, Option<Interrupt>) {
    out.task_verb = command.for_tasks();
    let convention = command.convention();
    let (root, app) = App::start(out.clone(), command.allows_degraded_mode()).await;
    let ran = match &app {
        // Only a panic is logged as a failure of the command. Any other error is for the user.
        Ok(app) => {
            let ran = guarded("command", async { Ok::<_, Infallible>(command.run(app).await) });
            ran.await.map_err(Error::cannot("finish")).flatten()
        }
        Err(error) => Err(command.refuse(&out, error.clone())),
    };
    let status = out.conclude(ran, convention);
    let exit = root.bad_flush_status(convention.failed.0).exit(status.0).await;
    (exit.into(), app.map_or(None, |app| *app.interrupt.lock()))
}
