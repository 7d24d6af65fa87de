//! A keeper's work, from the worker's start until the last of its descendants has ended.

use std::convert::Infallible;
use std::sync::Arc;

use exeunt_detached::{Owner, Root, guarded, ignore, report};
use exeunt_pty_supervisor::Process;
use tokio::time::Instant;

use super::pump::{self, Pump};
use super::serve::Listener;
use super::{
    CLIENT_TIMEOUT, Keeper, KeeperMode, STEP_TIMEOUT, finish, inference, input, linger,
    notifications, reporter, shutdown, stopping, viewing,
};
use crate::holder::{Field, Slot};
use crate::{Change, HostError, failpoint};

/// What a launch or a takeover leaves to be supervised.
pub(super) struct Beginning {
    pub process: Process,
    /// A successor has none if the last keeper had stopped listening.
    pub listener: Option<Listener>,
    /// A successor has this if the last keeper had begun to linger.
    pub linger_listener: Option<Listener>,
    pub clients: Owner,
    pub background: Owner,
}

/// Arranges the keeper's own exit, and puts the worker's start among the events unless it is there.
pub(super) async fn announce(root: &Root, keeper: &Arc<Keeper>) {
    shutdown::register(root, keeper);
    if keeper.shared.get(Field::Announced) == 0 {
        let announce = async {
            failpoint::reach("announce");
            keeper.shared.set(Field::Announced, 1);
            keeper.home.publish(&keeper.id, Change::Started);
            Ok::<_, Infallible>(())
        };
        ignore(
            root.step("announce the start", STEP_TIMEOUT, announce).await,
            "the worker is kept anyway",
        );
    }
}

pub(super) async fn run(keeper: Arc<Keeper>, beginning: Beginning) -> Result<(), HostError> {
    let Beginning { mut process, listener, linger_listener, clients, background } = beginning;
    let [runner, spawner] =
        [&clients, &background].map(|it| it.runner().with_context(keeper.id.to_string()));
    let accept_loop = listener.map(|listener| {
        spawner.run_detached("listener", |closing| {
            listener.serve(Arc::clone(&keeper), runner, closing)
        })
    });
    let notifier = keeper.pty.then(|| {
        spawner.run_detached("notifications", |last| notifications::run(Arc::clone(&keeper), last))
    });
    let reporter =
        spawner.run_detached("status reports", |last| reporter::run(Arc::clone(&keeper), last));
    let answerer =
        spawner.run_detached("terminal answers", |_| input::answer_queries(Arc::clone(&keeper)));
    let inference = (!keeper.plan.status_rules.is_empty())
        .then(|| spawner.run_detached("status rules", |_| inference::run(Arc::clone(&keeper))));
    if let Some(stop) = stopping::resume(&keeper) {
        spawner.run_detached("finish a stop", |_| stop);
    }
    let time_left = stopping::time_left(&keeper);
    let timer = time_left.map(|left| {
        spawner.run_detached("time limit", |_| stopping::after(left, Arc::clone(&keeper)))
    });
    let time_limit = time_left.and_then(|left| Instant::now().checked_add(left));

    let mut pump = Pump::new(&keeper);
    let exit = pump.until_exit(&keeper, &mut process).await?;
    finish::note_exit(&keeper, &exit);
    timer.iter().chain(&inference).for_each(|work| work.abort());
    let left = finish::end_output(&keeper, &mut pump, &mut process, time_limit);
    // The exit is recorded whatever happens here. Only its survivors are then in doubt.
    let left = guarded("read the output to its end", left).await.unwrap_or_else(|_logged| {
        keeper.record.lock().detail.scan_failed = true;
        None
    });
    answerer.abort();
    for work in notifier.into_iter().chain([reporter]) {
        work.cancel();
        work.finished().await;
    }

    // A thread has adopted nothing, and must not keep its program from ending.
    let stays = linger_listener.is_some()
        || keeper.mode != KeeperMode::Thread && left.as_ref().is_none_or(|left| !left.is_empty());
    let linger_listener = stays.then(|| linger::listen(&keeper, linger_listener)).flatten();
    let record = async {
        Ok::<_, Infallible>(finish::record(&keeper, exit, left.unwrap_or_default()).await)
    };
    let recorded = guarded("record the exit", record).await;
    pump.note_verdict();
    keeper.handover.release(Slot::Stdin);
    report(process.reap_leader().await, "reap the worker");

    let descendants_gone = async {
        match stays {
            true => Box::pin(linger::run(&keeper, pump, process, linger_listener)).await,
            false => pump::close(&keeper, process),
        }
    };
    let clients_gone = async {
        let stored = match recorded {
            Ok(recorded) => finish::until_stored(&keeper, recorded).await.map_err(HostError::from),
            Err(panicked) => Err(panicked.into()),
        };
        keeper.handover.release(Slot::Listener);
        if let Some(accept_loop) = accept_loop {
            accept_loop.cancel();
            accept_loop.finished().await;
        }
        viewing::wait_for_lossless(&keeper).await;
        ignore(clients.join(CLIENT_TIMEOUT).await, "a client that is slow finds the same on disk");
        clients.abort();
        if stays {
            // The flush at our own exit may be years away.
            report(keeper.home.settle_journal(), "settle the journal");
        }
        if keeper.plan.remove_at_exit {
            keeper.home.remove(&keeper.id, true)?;
        }
        stored
    };
    let ((), done) = tokio::join!(descendants_gone, clients_gone);
    // A successor would meet the same error.
    done.inspect_err(|_| keeper.handover.release(Slot::Shared))
}
