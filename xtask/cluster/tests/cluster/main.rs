//! Pools in a real cluster. Each test has a namespace of its own, and they run one at a time.
#![cfg(test)]

mod chaos;
mod faults;
mod fronts;
#[path = "../../../../crates/relay/tests/conformance/rules/mod.rs"]
mod rules;
mod support;
mod tasks;
mod workers;

use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs};

use exeunt_host::Host;
use exeunt_kubernetes::Pool;
use exeunt_testbed::Cluster;
use futures_util::FutureExt;
use libtest_mimic::{Arguments, Trial};

use crate::support::World;

type Test = Box<dyn FnOnce(&World) + Send>;

macro_rules! tests {
    ($($module:ident::$test:ident,)+) => {
        [$((format!("{}::{}", stringify!($module), stringify!($test)), Box::new($module::$test) as Test)),+]
    };
}

fn main() -> anyhow::Result<ExitCode> {
    if env::var_os("CLUSTER_PATH").or(env::var_os("CLUSTER_DIR")).is_none() {
        return Ok(libtest_mimic::run(&Arguments::from_args(), Vec::new()).exit_code());
    }
    let tests = tests![
        workers::a_foreground_run_passes_everything_on_and_leaves_only_its_log,
        workers::no_object_has_a_variable_or_a_token_and_any_name_or_label_works,
        workers::a_dispatch_is_settled_at_once_and_its_log_outlasts_its_pod,
        workers::a_slow_reader_of_a_log_outlasts_the_pod,
        workers::starts_that_race_for_a_key_or_a_name_give_one_run,
        workers::a_blocked_worker_needs_the_user,
        workers::a_restart_gets_a_new_pod,
        workers::a_restricted_namespace_takes_our_pods,
        faults::what_the_cluster_refuses_is_one_error_and_leaves_nothing,
        faults::a_start_that_waits_says_why_and_outlasts_sweeps,
        faults::a_start_that_is_given_up_never_runs,
        faults::a_full_quota_stops_neither_a_retry_nor_a_release,
        faults::a_starter_that_was_suspended_runs_nothing_again,
        faults::an_eviction_is_named_and_keeps_its_receipt,
        faults::a_killed_container_is_an_exit_and_keeps_its_log,
        faults::a_pod_that_is_gone_is_unverifiable_and_is_not_made_again,
        faults::a_lost_node_and_a_silent_server_settle_nothing,
        faults::prune_deletes_what_a_crash_left,
        fronts::an_attach_restores_the_screen_and_types,
        fronts::the_console_follows_workers_and_tasks,
        fronts::both_servers_reach_a_pool,
        tasks::a_task_lives_in_its_pod_with_its_children_until_it_is_removed,
        tasks::the_loss_of_a_tasks_pod_is_reported_as_that,
        tasks::an_agent_asks_is_answered_from_here_and_finishes,
        chaos::fifty_dispatches_run_once_each_whatever_is_killed,
    ];
    let conformance = rules::all().into_iter().map(|(name, rule)| {
        (
            format!("conformance::{name}"),
            Box::new(move |world: &World| conforms(world, rule)) as Test,
        )
    });
    Cluster::with(|cluster| {
        let cluster = Arc::new(cluster);
        let trials = conformance.chain(tests).enumerate().map(|(number, (name, test))| {
            let cluster = Arc::clone(&cluster);
            Trial::test(name, move || {
                test(&World::new(cluster, &format!("test-{number}")));
                Ok(())
            })
        });
        let filters = Vec::from_iter(env::args().skip(1));
        let is_wanted =
            |it: &Trial| filters.is_empty() || filters.iter().any(|part| it.name().contains(part));
        let arguments = Arguments { test_threads: Some(1), ..Arguments::default() };
        Ok(libtest_mimic::run(&arguments, trials.filter(is_wanted).collect()).exit_code())
    })
}

fn conforms(world: &World, rule: rules::Rule) {
    let cluster = &world.cluster;
    let (kubectl, config) = (world.home.join("kubectl"), cluster.user_kubeconfig());
    fs::write(
        &kubectl,
        format!("#!/bin/sh\nKUBECONFIG={} exec kubectl \"$@\"\n", config.display()),
    )
    .unwrap();
    fs::set_permissions(&kubectl, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let pool = Pool::builder("pool", Cluster::IMAGE, world.home.join("logs"))
        .kubectl(kubectl)
        .namespace(&world.namespace)
        .template(world.home.join("template.json"));
    let pool = match &cluster.tarball {
        Some(tarball) => pool.tarball(tarball),
        None => pool.program(&cluster.exeunt),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let pool = pool.build().unwrap();
        let checked = tokio::time::timeout(rules::DEADLINE, rule(&pool as &dyn Host));
        checked.map(|it| it.expect("the rule hung")).await;
    });
}
