//! Dispatches as a person reads them.

use anstyle::{AnsiColor, Style};
use exeunt_client::recovery::{Abandonment, State};
use exeunt_client::{Abandoned, DispatchReport, Examined, SweepOutcome, Swept};
use exeunt_detached::escaped;
use exeunt_exit_evidence::Receipt;

use crate::table::{Cell, Page, headed};
use crate::words::{age, dated, or_dash, pair};

pub(crate) fn swept(swept: &Swept) -> String {
    let style = match swept.outcome {
        SweepOutcome::Adopted => AnsiColor::Cyan.on_default(),
        SweepOutcome::Settled => Style::new(),
        SweepOutcome::Deferred => AnsiColor::Yellow.on_default(),
    };
    let (id, outcome) = (swept.dispatch.id(), swept.outcome);
    format!("{id}: {style}{outcome}{style:#}: {}", escaped(&swept.detail()))
}

pub(super) fn abandoned(Abandoned { dispatch, already, .. }: &Abandoned) -> String {
    let words = match dispatch.0.abandonment().filter(|_| *already) {
        Some(record) => format!("already abandoned, {}", abandonment(record)),
        None => "abandoned; no signal was sent, and it may still be running".to_owned(),
    };
    format!("{}: {}", dispatch.id(), escaped(&words))
}

pub(super) fn listing(dispatches: &[DispatchReport]) -> String {
    let row = |report @ DispatchReport(dispatch): &DispatchReport| {
        let labels = dispatch.labels().iter().map(pair).reduce(|all, next| format!("{all} {next}"));
        let age = age(dispatch.dispatched_at());
        let key = or_dash(dispatch.key().map(str::to_owned));
        [report.id().to_string().into(), state(report), age.into(), key, or_dash(labels)]
    };
    headed(&["ID", "STATE", "AGE", "KEY", "LABELS"], dispatches.iter().map(row))
}

pub(super) fn page(examined: &Examined) -> Page {
    let (mut page, dispatch) = (Page::default(), &examined.dispatch.0);
    page.add("id", [examined.dispatch.id()]);
    page.add_cell("stored", state(&examined.dispatch));
    page.add("observed", [&examined.observed]);
    let deferred = "nothing is settled without proof, and it may still be running";
    page.add("deferred", examined.deferred.then_some(deferred));
    page.add("host", [format!("{} ({})", dispatch.host().name, dispatch.host().identity)]);
    page.add("directory", dispatch.directory());
    page.add("key", dispatch.key());
    page.add("label", dispatch.labels().iter().map(pair));
    page.add("dispatched", [dated(dispatch.dispatched_at())]);
    page.add("stop ordered", dispatch.stop_ordered_at().map(dated));
    page.add("ended", dispatch.receipt().map(Receipt::seen_at).map(dated));
    page.add("settled", dispatch.settled_at().map(dated));
    let survivors = dispatch.receipt().into_iter().flat_map(Receipt::survivors);
    page.add("survivor", survivors.map(|left| format!("pid {}, when it ended", left.pid)));
    page.add("abandoned", dispatch.abandonment().map(abandonment));
    let remark = examined.next_remark.as_ref().map(|it| format!("  # {it}")).unwrap_or_default();
    page.add("next", examined.next.as_ref().map(|command| format!("{command}{remark}")));
    page
}

/// An exit is a fact about a process, so no state is coloured as a success.
fn state(dispatch: &DispatchReport) -> Cell {
    let style = match dispatch.0.state() {
        State::Starting | State::Running | State::Stopping => AnsiColor::Cyan.on_default(),
        State::Abandoned => AnsiColor::Yellow.on_default(),
        State::Exited | State::Stopped | State::NotStarted => Style::new(),
    };
    Cell::new(dispatch.state(), style)
}

fn abandonment(Abandonment { by, at, reason, .. }: &Abandonment) -> String {
    let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("by {by} at {at}{reason}")
}
