//! What a host's answer proves about one dispatch. Nothing here does any IO.

use exeunt_exit_evidence::{Receipt, Seal, Verdict};

use crate::{Deferral, Dispatch};

#[derive(Debug, Clone)]
pub(crate) enum Evidence {
    /// It started, and was not seen to have ended.
    Started,
    Ended(Receipt),
    NeverStarted,
    Missing(Deferral),
}

impl Evidence {
    pub(crate) fn of_verdict(dispatch: &Dispatch, answer: Result<Verdict, Deferral>) -> Self {
        match answer {
            Ok(Verdict::Live { .. }) => Self::Started,
            Ok(Verdict::Exited(receipt)) if receipt.exit().of() == dispatch.incarnation() => {
                Self::Ended(receipt)
            }
            Ok(Verdict::Exited(_)) => Self::Missing(Deferral::OtherWorker),
            Ok(Verdict::Unverifiable(reason)) => Self::Missing(Deferral::Unverifiable(reason)),
            Err(why) => Self::Missing(why),
        }
    }

    pub(crate) fn of_seal(dispatch: &Dispatch, seal: Seal) -> Self {
        match seal {
            Seal::Started(verdict) => Self::of_verdict(dispatch, Ok(verdict)),
            Seal::Forbidden => Self::NeverStarted,
            Seal::Unprovable => Self::Missing(Deferral::StartUnprovable),
        }
    }
}
