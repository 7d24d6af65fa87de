//! `exeunt ledger show`

use exeunt_exit_evidence::{Reason, Receipt, Verdict};
use exeunt_recovery::{Abandonment, Deferral, Look, Remedy};
use schemars::JsonSchema;
use serde::Serialize;

use super::entry::{Why, id_of, id_on, state_in_words, style, with};
use crate::fault::Fault;
use crate::out::Out;
use crate::report::table::{Cell, table};
use crate::report::{Exit, age, ending_in_words};
use crate::status::Status;

/// What `ledger show` adds to an entry.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Examination {
    observed: Observed,
    deferred: bool,
    #[serde(flatten)]
    why: Why,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Observed {
    verdict: &'static str,
    exit: Option<Exit>,
    #[serde(flatten)]
    why: Why,
}

pub(super) fn print(out: &Out, look: &Look) -> Result<Status, Fault> {
    let unverifiable = |why: &Deferral| ("unverifiable", why.into());
    let (verdict, why) = match &look.observed {
        Ok(Verdict::Live { .. }) => ("live", Why::default()),
        Ok(Verdict::Exited(_)) => ("exited", Why::default()),
        Ok(Verdict::Unverifiable(reason)) => unverifiable(&Deferral::Unverifiable(*reason)),
        Err(silence) => unverifiable(silence),
    };
    let exit = look.observed.as_ref().ok().and_then(Verdict::ending).map(Exit::from);
    let deferral = look.deferral();
    let more = Examination {
        observed: Observed { verdict, exit, why },
        deferred: deferral.is_some(),
        why: deferral.as_ref().map(Why::from).unwrap_or_default(),
        next: next(look).map(|(command, _)| command),
    };
    out.say(&with(&look.dispatch, more), || page(look))?;
    Ok(if deferral.is_some() { Status::UNSURE } else { Status::DONE })
}

/// The next command, and what it is for.
fn next(look: &Look) -> Option<(String, String)> {
    let id = id_of(&look.dispatch);
    let abandon = format!("exeunt ledger abandon {id}");
    let recover = "exeunt recover".to_owned();
    Some(match (look.remedy(), look.deferral()) {
        (Remedy::Wait, _) => {
            (format!("exeunt wait {}", id_on(look.via.as_ref()?, &look.dispatch)), String::new())
        }
        (Remedy::Sweep, _) => (recover, String::new()),
        (Remedy::Stop, _) => (format!("exeunt ledger stop {id}"), "the stop has not taken".into()),
        (Remedy::Abandon, _) => (abandon, "its host has lost the evidence".into()),
        (Remedy::Retry, Some(Deferral::NoRoute | Deferral::HostChanged(_))) => {
            (recover, format!("once `exeunt host add` has named its host; or else {abandon}"))
        }
        (Remedy::Retry, _) => (recover, format!("once its host can answer; or else {abandon}")),
        _ => return None,
    })
}

fn page(look: &Look) -> String {
    let dispatch = &look.dispatch;
    let mut rows = vec![
        ("id", id_of(dispatch).into()),
        ("stored", Cell::new(state_in_words(dispatch), style(dispatch.state()))),
    ];
    let mut add = |name, value: String| rows.push((name, value.into()));
    add("observed", observation(look));
    if look.deferral().is_some() {
        add("deferred", "nothing is settled without proof, and it may still be running".to_owned());
    }
    add("host", format!("{} ({})", dispatch.host().name, dispatch.host().identity));
    dispatch.directory().into_iter().for_each(|it| add("directory", it.to_owned()));
    dispatch.key().into_iter().for_each(|key| add("key", key.to_owned()));
    dispatch.labels().iter().for_each(|(key, value)| add("label", format!("{key}={value}")));
    for (name, time) in [
        ("dispatched", Some(dispatch.dispatched_at())),
        ("stop ordered", dispatch.stop_ordered_at()),
        ("ended", dispatch.receipt().map(Receipt::seen_at)),
        ("settled", dispatch.settled_at()),
    ] {
        time.into_iter().for_each(|time| add(name, format!("{time} ({} ago)", age(time))));
    }
    for left in dispatch.receipt().map_or(&[][..], Receipt::survivors) {
        add("survivor", format!("pid {}, when it ended", left.pid));
    }
    dispatch.abandonment().into_iter().for_each(|record| add("abandoned", abandonment(record)));
    match next(look) {
        Some((command, purpose)) if purpose.is_empty() => add("next", command),
        Some((command, purpose)) => add("next", format!("{command}  # {purpose}")),
        None => {}
    }
    table(rows.into_iter().map(|(name, value)| vec![name.to_owned().into(), value]).collect())
}

fn observation(look: &Look) -> String {
    match &look.observed {
        Ok(Verdict::Live { orphaned: false }) => "live".to_owned(),
        Ok(Verdict::Live { orphaned: true }) => "live (orphaned)".to_owned(),
        Ok(Verdict::Exited(receipt)) => ending_in_words(receipt.exit().ending()),
        Ok(Verdict::Unverifiable(Reason::NoRecord | Reason::NameReused))
            if look.dispatch.receipt().is_some() =>
        {
            "no record, since its receipt has moved to the ledger".to_owned()
        }
        Ok(Verdict::Unverifiable(reason)) => format!("unverifiable: {reason}"),
        Err(silence) => format!("unverifiable: {silence}"),
    }
}

pub(super) fn abandonment(Abandonment { by, at, reason, .. }: &Abandonment) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("by {by} at {at}{reason}")
}
