//! The calling side of a call to another machine.

use std::fmt::Display;

use exeunt_detached::ignore;
use exeunt_exit_evidence::{Incarnation, Name};
use exeunt_relay::{RemoteHost, Served};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Kind, Note};
use crate::{Client, Error, ErrorCode, Result};

impl Client {
    pub(super) async fn call_remote(
        &self,
        remote: &RemoteHost,
        on: &Name,
        method: &str,
        kind: Kind,
        mut params: Value,
    ) -> Result<Value> {
        let token = (kind == Kind::Once).then(Incarnation::mint).transpose();
        params["_meta"] =
            json!({"host": on, "token": token.map_err(Error::cannot("mint a token"))?});
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let resends = matches!(kind, Kind::Repeatable | Kind::Once);
        let mut call = remote.call_service(request.to_string().into_bytes(), resends);

        let mut line = Vec::new();
        loop {
            let bytes = match call.next().await {
                Ok(Some(Served::Bytes(bytes))) => bytes,
                Ok(Some(Served::Resent)) => {
                    line.clear();
                    self.note(Note::Resent).await;
                    continue;
                }
                Ok(None) => return Err(garbled(on, kind, "it ended with no reply")),
                Err(lost) if matches!(kind, Kind::Query | Kind::Repeatable) => {
                    return Err(Error::of_host(Some(on), lost));
                }
                Err(lost) if call.may_have_arrived() => {
                    let lost = Error::of_host(Some(on), lost).in_doubt(true);
                    return Err(lost.and("the request may have been carried out"));
                }
                Err(lost) => return Err(Error::of_host(Some(on), lost).in_doubt(false)),
            };
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                line.extend_from_slice(piece);
                if !piece.ends_with(b"\n") {
                    continue;
                }
                let message = serde_json::from_slice(&std::mem::take(&mut line));
                let mut message: Value = message.map_err(|why| garbled(on, kind, why))?;
                if let Some(result) = message.get_mut("result") {
                    return Ok(result.take());
                } else if let Some(error) = message.get("error") {
                    let error = Error::deserialize(&error["data"]);
                    return Err(error.map_err(|why| garbled(on, kind, why))?.given_by(on));
                }
                match serde_json::from_value(message) {
                    Ok(Note::Warning { text }) => self.warn(format_args!("{on}: {text}")),
                    Ok(note) => drop(self.note(note).await),
                    unknown => ignore(unknown, "a later release may have more kinds of note"),
                }
            }
        }
    }
}

pub(super) fn garbled(on: &Name, kind: Kind, why: impl Display) -> Error {
    Error::new(ErrorCode::Incompatible, format!("{on}: cannot understand its reply: {why}"))
        .in_doubt(kind != Kind::Query)
}
