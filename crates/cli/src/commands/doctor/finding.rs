//! What one check found.

use std::fmt::{self, Display};

use anstyle::AnsiColor;
use exeunt_detached::escaped;
use schemars::JsonSchema;
use serde::Serialize;

/// From `doctor`.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Finding {
    check: Check,
    pub(super) outcome: Outcome,
    message: String,
    /// What to do about it, unless all is well.
    fix: Option<String>,
}

#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Check {
    Kernel,
    Logout,
    Keeper,
    Settings,
    State,
    Locks,
    Reboot,
    Receipts,
    Pty,
    Agent,
    Ledger,
    Host,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "CheckOutcome")]
pub(super) enum Outcome {
    Ok,
    Warning,
    Failed,
}

impl Finding {
    pub(super) fn ok(check: Check, message: impl Display) -> Self {
        Self { check, outcome: Outcome::Ok, message: message.to_string(), fix: None }
    }

    pub(super) fn warning(check: Check, message: impl Display, fix: impl Display) -> Self {
        Self { outcome: Outcome::Warning, fix: Some(fix.to_string()), ..Self::ok(check, message) }
    }

    pub(super) fn failed(check: Check, message: impl Display, fix: impl Display) -> Self {
        Self { outcome: Outcome::Failed, ..Self::warning(check, message, fix) }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (outcome, colour) = match self.outcome {
            Outcome::Ok => ("ok", AnsiColor::Green),
            Outcome::Warning => ("warning", AnsiColor::Yellow),
            Outcome::Failed => ("failed", AnsiColor::Red),
        };
        let (style, check) = (colour.on_default(), format!("{:?}", self.check).to_lowercase());
        write!(f, "{style}{outcome:<7}{style:#}  {check:<8}  {}", escaped(&self.message))?;
        self.fix.iter().try_for_each(|fix| write!(f, "\n{:>17}  {}", "fix", escaped(fix)))
    }
}
