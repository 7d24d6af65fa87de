//! What a host's answer proves about one dispatch. Nothing here does any IO.

use exeunt_exit_evidence::{Receipt, Seal, Verdict};

use crate::{Deferral, Dispatch};

#[derive(Debug, Clone)]
pub(crate) enum Evidence {
    /// It started, and was not seen to have ended.
    Began,
    Ended(Receipt),
    NeverStarted,
    Lacking(Deferral),
}

impl Evidence {
    pub(crate) fn of_verdict(dispatch: &Dispatch, answer: Result<Verdict, Deferral>) -> Self {
        match answer {
            Ok(Verdict::Live { .. }) => Self::Began,
            Ok(Verdict::Exited(receipt)) if receipt.exit().of() == dispatch.incarnation() => {
                Self::Ended(receipt)
            }
            Ok(Verdict::Exited(_)) => Self::Lacking(Deferral::OtherWorker),
            Ok(Verdict::Unverifiable(reason)) => Self::Lacking(Deferral::Unverifiable(reason)),
            Err(silence) => Self::Lacking(silence),
        }
    }

    pub(crate) fn of_seal(dispatch: &Dispatch, answer: Result<Seal, Deferral>) -> Self {
        match answer {
            Ok(Seal::Started(verdict)) => Self::of_verdict(dispatch, Ok(verdict)),
            Ok(Seal::Forbidden) => Self::NeverStarted,
            Ok(Seal::Unprovable) => Self::Lacking(Deferral::StartUnprovable),
            Err(silence) => Self::Lacking(silence),
        }
    }
}
