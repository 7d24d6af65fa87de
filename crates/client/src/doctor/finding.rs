//! What one check found.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Serialize;

/// From `doctor`.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked.
    pub check: Check,
    /// How that came out.
    pub outcome: CheckOutcome,
    /// What was found.
    pub message: String,
    /// What to do about it, unless all is well.
    pub fix: Option<String>,
}

/// What [`doctor`](crate::doctor) checks.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema, derive_more::Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a finding's message says what was checked")]
pub enum Check {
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

/// How a check came out.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, JsonSchema, derive_more::Display)]
#[display(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum CheckOutcome {
    /// All is well.
    Ok,
    /// Workers run, but something could cost one.
    Warning,
    /// Something does not work.
    Failed,
}

impl Finding {
    pub(super) fn ok(check: Check, message: impl Display) -> Self {
        Self { check, outcome: CheckOutcome::Ok, message: message.to_string(), fix: None }
    }

    pub(super) fn warning(check: Check, message: impl Display, fix: impl Display) -> Self {
        Self {
            outcome: CheckOutcome::Warning,
            fix: Some(fix.to_string()),
            ..Self::ok(check, message)
        }
    }

    pub(super) fn failed(check: Check, message: impl Display, fix: impl Display) -> Self {
        Self { outcome: CheckOutcome::Failed, ..Self::warning(check, message, fix) }
    }
}
