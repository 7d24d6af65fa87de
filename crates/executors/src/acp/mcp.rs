//! The MCP servers that a user's JSON files list, as the protocol takes them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use exeunt_detached::blocking;
use serde_json::{Value, json};

/// A longer file is refused.
const FILE_BYTES: u64 = 1 << 20;

/// Fields that narrow what a server may do, or say where it runs. The protocol cannot pass them on.
const UNSUPPORTED: [&str; 6] =
    ["cwd", "envFile", "includeTools", "excludeTools", "disabledTools", "disabled_tools"];

/// The cause never quotes a value, since that may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the MCP servers in {file:?}: {cause}")]
pub(super) struct McpError {
    file: PathBuf,
    cause: String,
}

/// The servers of all the files. A later file's server replaces an earlier one of the same name.
pub(super) async fn servers(files: &[PathBuf]) -> Result<Vec<Value>, McpError> {
    let mut all = BTreeMap::new();
    for file in files {
        let path = file.clone();
        let read = blocking("read MCP servers", move || parse(read(&path)?)).await;
        let servers = read.map_err(|panic| panic.to_string()).flatten();
        all.extend(servers.map_err(|cause| McpError { file: file.clone(), cause })?);
    }
    Ok(all.into_values().collect())
}

fn read(path: &Path) -> Result<String, String> {
    let metadata = fs::metadata(path).map_err(|error| error.to_string())?;
    if !metadata.is_file() {
        return Err(
            "it is not a regular file, and it is read again whenever the agent starts".into()
        );
    } else if metadata.len() > FILE_BYTES {
        return Err(format!("it is over the limit of {} MiB", FILE_BYTES >> 20));
    }
    let mut text = String::new();
    let decoded = File::open(path).map(encoding_rs_io::DecodeReaderBytes::new);
    decoded
        .and_then(|mut file| file.read_to_string(&mut text))
        .map_err(|error| error.to_string())?;
    Ok(text)
}

fn parse(mut text: String) -> Result<Vec<(String, Value)>, String> {
    // Editors allow comments and trailing commas in these files.
    let file = json_strip_comments::strip(&mut text)
        .and_then(|()| Ok(serde_json::from_str::<Value>(&text)?))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    let listed = ["mcpServers", "servers"].iter().find_map(|name| file.get(name));
    let listed = listed.and_then(Value::as_object).ok_or("it has no `mcpServers` object")?;
    let mut servers = Vec::new();
    for (name, entry) in listed {
        if entry["disabled"] != true && entry["enabled"] != false {
            let server = server(name, entry).map_err(|why| format!("the server {name:?} {why}"))?;
            servers.push((name.clone(), server));
        }
    }
    Ok(servers)
}

fn server(name: &str, entry: &Value) -> Result<Value, String> {
    let is_given = |field: &&str| ![json!(null), json!(""), json!([])].contains(&entry[*field]);
    if let Some(field) = UNSUPPORTED.into_iter().find(is_given) {
        return Err(format!("has `{field}`, which ACP cannot pass on to the agent"));
    }
    let url = ["url", "httpUrl", "serverUrl"].into_iter().find(is_given);
    match (is_given(&"command"), url) {
        (true, None) => {
            let args = match &entry["args"] {
                Value::Null => Vec::new(),
                Value::Array(args) => {
                    args.iter().map(|arg| text(arg, "args")).collect::<Result<_, _>>()?
                }
                _ => return Err("has `args` that are not a list".into()),
            };
            let command = text(&entry["command"], "command")?;
            Ok(json!({"name": name, "command": command, "args": args, "env": pairs(entry, "env")?}))
        }
        (false, Some(field)) => {
            let url = text(&entry[field], field)?;
            let transport = match entry["type"].as_str().or(entry["transport"].as_str()) {
                Some("sse") => "sse",
                None if url.trim_end_matches('/').ends_with("/sse") => "sse",
                None | Some("http" | "streamable-http" | "streamableHttp" | "streamable_http") => {
                    "http"
                }
                Some(_) => {
                    return Err("has a URL, and a `type` that is neither http nor sse".into());
                }
            };
            let headers = pairs(entry, "headers")?;
            Ok(json!({"type": transport, "name": name, "url": url, "headers": headers}))
        }
        (true, Some(field)) => Err(format!("has both `command` and `{field}`")),
        (false, None) => Err("has neither `command` nor `url`".into()),
    }
}

fn pairs(entry: &Value, field: &str) -> Result<Vec<Value>, String> {
    let pair = |(name, value)| Ok(json!({"name": name, "value": text(value, field)?}));
    match &entry[field] {
        Value::Null => Ok(Vec::new()),
        Value::Object(object) => object.iter().map(pair).collect(),
        _ => Err(format!("has an `{field}` that is not an object")),
    }
}

fn text(value: &Value, field: &str) -> Result<String, String> {
    match value {
        Value::String(text) => expand(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(format!("has something other than text in `{field}`")),
    }
}

/// Replaces `${NAME}`, `${NAME:-default}` and `${env:NAME}` from the environment.
fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${")
        && let Some((inner, after)) = rest.split_once('}')
    {
        let inner = inner.strip_prefix("env:").unwrap_or(inner);
        let (name, default) =
            inner.split_once(":-").map_or((inner, None), |(name, it)| (name, Some(it)));
        let value = env::var(name).ok().filter(|value| !value.is_empty() || default.is_none());
        let value = value.as_deref().or(default);
        expanded
            .extend([before, value.ok_or(format!("needs the variable {name}, which is not set"))?]);
        text = after;
    }
    Ok(expanded + text)
}
