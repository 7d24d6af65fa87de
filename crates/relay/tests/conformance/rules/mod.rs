//! What every host must do. Each rule is given a host that has no workers.

mod lifecycle;
mod streams;

use std::time::Duration;

use exeunt_exit_evidence::{Ending, Incarnation, Name, WorkerId};
use exeunt_host::{Condition, Host, LogQuery, Piece, Start};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, TryStreamExt};

pub(crate) const DEADLINE: Duration = Duration::from_secs(120);

pub(crate) type Rule = for<'a> fn(&'a dyn Host) -> LocalBoxFuture<'a, ()>;

macro_rules! rules {
    ($($module:ident::$rule:ident,)+) => {
        vec![$((stringify!($rule), (|host| $module::$rule(host).boxed_local()) as Rule)),+]
    };
}

pub(crate) fn all() -> Vec<(&'static str, Rule)> {
    rules![
        lifecycle::a_code_and_a_signal_are_told_apart,
        lifecycle::a_start_keeps_every_option,
        lifecycle::a_failed_launch_is_no_worker,
        lifecycle::an_incarnation_starts_at_most_once,
        lifecycle::a_key_makes_a_start_safe_to_retry,
        lifecycle::a_sealed_id_never_starts,
        lifecycle::an_exit_is_held_until_it_is_consumed,
        lifecycle::consuming_never_touches_a_live_worker,
        lifecycle::a_stale_id_touches_no_successor,
        lifecycle::a_stop_gives_its_grace_and_no_more,
        lifecycle::a_signal_arrives,
        streams::the_whole_log_is_there_with_the_verdict,
        streams::a_log_is_read_by_offset_tail_and_stream,
        streams::a_reader_is_told_what_the_limit_dropped,
        streams::input_arrives_byte_for_byte,
        streams::an_input_past_the_limit_is_refused,
        streams::a_viewer_is_painted_types_and_sees_the_end,
        streams::a_read_only_viewer_types_nothing,
        streams::pipes_are_attached_from_the_first_byte,
        streams::a_screen_is_read_and_resized,
        streams::a_terminals_log_has_each_size_and_checkpoints,
        streams::a_closed_output_breaks_the_pipe,
        streams::events_come_in_order_and_resume_at_a_cursor,
    ]
}

pub(crate) fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn fresh_id(text: &str) -> WorkerId {
    WorkerId::new(name(text), Incarnation::mint().unwrap())
}

fn sh(script: &str) -> Start {
    Start::new("sh").unwrap().args(["-c", script])
}

async fn start(host: &dyn Host, start: Start) -> WorkerId {
    host.start(start).await.unwrap().worker.id
}

/// Starts a worker that writes `ready`, and waits for that.
async fn start_ready(host: &dyn Host, it: Start) -> WorkerId {
    let id = start(host, it).await;
    host.wait_for(&id, Condition::text("ready").unwrap()).await.unwrap();
    id
}

async fn ending(host: &dyn Host, id: &WorkerId) -> Ending {
    host.wait(id).await.unwrap().verdict.ending().unwrap()
}

fn signal(number: u8) -> Ending {
    Ending::Signal(number.try_into().unwrap())
}

async fn output(host: &dyn Host, id: &WorkerId, query: LogQuery) -> Vec<u8> {
    let pieces = host.log(id, query).await.unwrap().map_ok(|piece| match piece {
        Piece::Output { bytes, .. } => bytes,
        Piece::Gap { range: gap, .. } => panic!("a gap at {gap:?}"),
    });
    pieces.try_concat().await.unwrap()
}
