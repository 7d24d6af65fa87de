//! The user's own `kubectl`, bound to one context and one namespace.

use std::ffi::{OsStr, OsString};
use std::process::Stdio;
use std::time::Duration;

use exeunt_detached::ignore;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

/// The size of each write to its input, which has a timeout of its own.
const CHUNK: usize = 256 << 10;

#[derive(Debug, Clone)]
pub(crate) struct Kubectl {
    pub program: OsString,
    pub context: Option<String>,
    pub namespace: String,
}

impl Kubectl {
    /// What is not given is read from the kubeconfig, once, so that a later `use-context` moves nothing.
    pub(crate) async fn bind(
        program: &OsStr,
        context: Option<String>,
        namespace: Option<String>,
        patience: Duration,
    ) -> Result<Self, String> {
        let mut config = Value::Null;
        if context.is_none() || namespace.is_none() {
            let view = run(command(program, ["config", "view", "--output=json"]), &[], patience);
            config = serde_json::from_slice(&view.await?)
                .map_err(|why| format!("cannot understand `kubectl config view`: {why}"))?;
        }
        let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let context = context.or_else(|| text(&config["current-context"]));
        let mut contexts = config["contexts"].as_array().into_iter().flatten();
        let chosen = contexts.find(|it| text(&it["name"]) == context);
        let namespace = namespace.or_else(|| text(&chosen?["context"]["namespace"]));
        let namespace = namespace.unwrap_or_else(|| "default".to_owned());
        check_namespace(&namespace)?;
        Ok(Self { program: program.to_owned(), context, namespace })
    }

    /// Its arguments for that verb.
    pub(crate) fn args(&self, verb: &str) -> Vec<String> {
        let context = self.context.iter().map(|context| format!("--context={context}"));
        [verb.to_owned(), format!("--namespace={}", self.namespace)]
            .into_iter()
            .chain(context)
            .collect()
    }

    /// The arguments that run `script` in a container, with `words` as its `$0`, `$1` and so on.
    pub(crate) fn exec_args(
        &self,
        pod: &str,
        container: &str,
        script: &str,
        words: &[&str],
    ) -> Vec<String> {
        let container = format!("--container={container}");
        let rest = ["--stdin", "--quiet", &container, pod, "--", "sh", "-c", script];
        self.args("exec").into_iter().chain(rest.iter().chain(words).map(|&it| it.into())).collect()
    }
}

/// A namespace goes into the path of every request.
pub(crate) fn check_namespace(name: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match (1..=63).contains(&name.len()) && name.chars().all(is_allowed) {
        true => Ok(()),
        false => {
            Err(format!("a namespace has up to 63 small letters, digits and `-`, unlike {name:?}"))
        }
    }
}

/// It has a process group of its own, so that a Ctrl-C which we catch does not end it.
pub(crate) fn command(program: &OsStr, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(program);
    command.args(args).process_group(0).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Gives its output, or else its own words for why it failed.
pub(crate) async fn run(
    mut command: Command,
    input: &[u8],
    patience: Duration,
) -> Result<Vec<u8>, String> {
    let program = command.as_std().get_program().to_owned();
    let silent = |_| format!("{program:?} was silent for {patience:?}");
    let mut child = command.spawn().map_err(|why| format!("cannot run {program:?}: {why}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        for chunk in input.chunks(CHUNK) {
            let written = timeout(patience, stdin.write_all(chunk)).await.map_err(silent)?;
            if written.is_err() {
                ignore(written, "its status and its words say why it stopped reading");
                break;
            }
        }
    }
    let ran = timeout(patience, child.wait_with_output()).await.map_err(silent)?;
    let ran = ran.map_err(|why| format!("cannot wait for {program:?}: {why}"))?;
    match ran.status.success() {
        true => Ok(ran.stdout),
        false => {
            Err(words(&ran.stderr).unwrap_or(format!("{program:?} ended with {}", ran.status)))
        }
    }
}

/// What a program said, on one line.
pub(crate) fn words(said: &[u8]) -> Option<String> {
    let said = Vec::from_iter(String::from_utf8_lossy(said).split_whitespace().map(str::to_owned));
    Some(said.join(" ")).filter(|said| !said.is_empty())
}
