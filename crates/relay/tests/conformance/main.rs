//! Every rule, unchanged, against every kind of host.
#![cfg(test)]

mod rules;

use std::env;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use exeunt_detached::Owner;
use exeunt_host::{Host, Keepers, Limits, LocalHost};
use exeunt_relay::{Relay, RemoteHost, Router, Transport};
use futures_util::FutureExt;
use libtest_mimic::{Arguments, Trial};

use crate::rules::{DEADLINE, Rule, name};

fn main() -> ExitCode {
    exeunt_host::become_keeper_if_asked(|_| {});
    if let [_, verb, state] = &Vec::from_iter(env::args())[..]
        && verb == "--relay"
    {
        let relay = Relay::new(Arc::new(local(state.as_ref(), Keepers::ThisProgram)));
        runtime().block_on(relay.serve(tokio::io::stdin(), tokio::io::stdout())).unwrap();
        return ExitCode::SUCCESS;
    }

    let trials =
        ["local", "in_process", "remote", "routed", "degraded"].into_iter().flat_map(|kind| {
            rules::all().into_iter().map(move |(name, rule)| {
                Trial::test(format!("{kind}::{name}"), move || {
                    check(kind, rule);
                    Ok(())
                })
            })
        });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn check(kind: &str, rule: Rule) {
    let (state, keepers) = (tempfile::tempdir().unwrap(), Owner::new("keepers"));
    let (state, runner) = (state.path(), keepers.runner());
    let remote = || {
        let relay = Transport::command(env::current_exe().unwrap(), [Path::new("--relay"), state]);
        Arc::new(RemoteHost::builder("far", relay).build())
    };
    let host: Arc<dyn Host> = match kind {
        "local" => Arc::new(local(state, Keepers::ThisProgram)),
        "in_process" => Arc::new(local(state, Keepers::InProcess(runner))),
        "remote" => remote(),
        "routed" => {
            let other = Arc::new(local(&state.join("other"), Keepers::ThisProgram));
            let router = Router::new(name("other"), other).with(name("far"), remote()).unwrap();
            Arc::new(router.on(&name("far")).unwrap())
        }
        _ => {
            let keeperless = local(state, Keepers::Program("/no/such/keeper".into()));
            Arc::new(Router::degradable(name("local"), keeperless, runner))
        }
    };
    runtime().block_on(async {
        let checked = std::panic::AssertUnwindSafe(rule(&*host)).catch_unwind();
        let outcome = tokio::time::timeout(DEADLINE, checked).await;
        let cleaner = local(state, Keepers::ThisProgram);
        for worker in cleaner.list().await.unwrap() {
            cleaner.stop(&worker.id, Duration::ZERO).await.unwrap();
        }
        outcome.expect("the rule hung").unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

fn local(state: &Path, keepers: Keepers) -> LocalHost {
    LocalHost::open(state, keepers, Limits::default()).unwrap()
}
