//! The `exeunt` command: arguments, settings, wiring and output. Policy lives in the crates below.

mod app;
mod commands;
mod desk;
mod diagnostics;
mod fault;
mod hosts;
mod os;
mod out;
mod report;
mod session;
mod settings;
mod status;
mod target;
mod usage;

use std::process::ExitCode;

use exeunt_detached::{Root, guarded};

use crate::app::App;
use crate::commands::{Cli, Verb};
use crate::fault::Fault;
use crate::out::Out;
use crate::status::Status;

fn main() -> ExitCode {
    exeunt_host::become_keeper_if_asked(diagnostics::install_in_keeper);
    let cli = match Cli::from_arguments() {
        Ok(cli) => cli,
        Err(refusal) => return usage::refuse(refusal).into(),
    };
    let (out, convention) = (Out::new(cli.json), cli.verb.convention());
    let conclude =
        |ran: Result<Status, Fault>| ran.unwrap_or_else(|fault| out.fault(&fault, convention));
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => return conclude(Err(Fault::cannot("start a runtime")(error))).into(),
    };
    let mut interrupt = None;
    let status = runtime.block_on(async {
        let command = match cli.verb {
            Verb::Command(command) => command,
            Verb::Aid(aid) => return conclude(aid.run(&out).await).into(),
        };
        let app = match App::open(out.clone()) {
            Ok(app) => app,
            Err(fault) => return conclude(Err(command.refuse(&out, fault))).into(),
        };
        let root = Root::start("exeunt");
        // Only a panic is a failure of the command's own. The rest is for the user, not the log.
        let ran = guarded("command", async {
            Ok::<_, std::convert::Infallible>(command.run(&app).await)
        });
        let status = conclude(ran.await.map_err(Fault::cannot("finish")).flatten());
        interrupt = app.interrupt.lock().take();
        root.exit(status.0).await.into()
    });
    // A read of standard input may still be waiting, and cannot be interrupted.
    runtime.shutdown_background();
    if let Some(interrupt) = interrupt {
        interrupt.raise();
    }
    status
}
