//! After the verdict: staying for as long as anything of the worker's runs.
//!
//! The keeper has adopted all of that, so it alone can find every daemon for a later stop. Meanwhile
//! it logs what they write. It needs neither the record nor the log, which may be removed.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;

use exeunt_detached::{Owner, ignore, report};
use exeunt_pty_supervisor::Process;

use super::pump::{self, Pump};
use super::serve::Listener;
use super::{CLIENT_TIMEOUT, Keeper};
use crate::holder::Slot;
use crate::role::is_keeper;

/// Opens the socket on which a lingering keeper takes stops, and says so in the notes.
///
/// This comes before the receipt, so whoever has the verdict finds the socket.
pub(super) fn listen(keeper: &Keeper, inherited: Option<Listener>) -> Option<Listener> {
    let open = || {
        let listener = Listener::replace(&keeper.home.linger_socket(keeper.id.incarnation()));
        report(listener, "listen after the exit")
            .inspect(|it| keeper.handover.hold_copy(Slot::LingerListener, it))
    };
    let listener = inherited.or_else(open)?;
    let mut record = keeper.record.lock();
    record.detail.lingered = true;
    if record.detail.output_open && record.receipt().is_none() {
        report(keeper.log.lock().writer.mark_open(), "mark a log as open");
    }
    Some(listener.lingering())
}

/// Returns once every descendant has been seen to end, and their output is in the log.
pub(super) async fn run(
    keeper: &Arc<Keeper>,
    mut pump: Pump,
    mut process: Process,
    listener: Option<Listener>,
) {
    let (home, id) = (&keeper.home, &keeper.id);
    let clients = Owner::new("clients after the exit");
    let runner = clients.runner().with_context(id.to_string());
    let accept_loop = listener.map(|listener| {
        runner.run_detached("listener", |closing| {
            listener.serve(Arc::clone(keeper), runner.clone(), closing)
        })
    });
    tracing::info!(%id, "staying for what the worker left running");

    let log_output = async {
        report(pump.after_verdict(keeper, &mut process).await, "log what the worker left running");
        finish_log(keeper);
        pending::<Infallible>().await
    };
    tokio::select! {
        () = keeper.control.wait_for_descendants(is_keeper) => {}
        never = log_output => match never {},
    }
    report(pump.drain(keeper, &mut process).await, "log the last output");
    pump::close(keeper, process);

    finish_log(keeper);
    report(home.remove_linger_socket(id.incarnation()), "remove a socket");
    keeper.handover.release(Slot::LingerListener);
    keeper.tree_gone.send_replace(true);
    if let Some(accept_loop) = accept_loop {
        accept_loop.cancel();
        accept_loop.finished().await;
    }
    ignore(clients.join(CLIENT_TIMEOUT).await, "a client that is slow finds the same on disk");
    clients.abort();
}

fn finish_log(keeper: &Keeper) {
    let has_grown = keeper.log.lock().writer.finish_late();
    if has_grown {
        report(keeper.home.count_ended_log(&keeper.id), "drop old logs");
    }
}
