//! Learning what the user's shell start-up files export.
//!
//! The shell prints its environment, and the worker is then started like any other. So no shell's
//! quoting can touch an argument, no greeting reaches the log, and a missing program is still a
//! launch error.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use exeunt_detached::{Owner, ignore};
use exeunt_pty_supervisor::{Event, Grouping, Process, Spec, Stdin, Stream};
use memchr::memmem;
use tokio::io::AsyncWriteExt;

use crate::HostError;
use crate::backend::OsText;

/// How long the start-up files may take.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The most that they may print, with the environment.
const MAX_OUTPUT: usize = 4 << 20;
/// How long a shell that has printed its environment gets to exit by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Prints the environment between two markers, in any shell. The markers do not appear literally,
/// since a shell may echo the script.
const SCRIPT: &str =
    r#"exec /bin/sh -c 'printf "<%s>" exeunt-env; /usr/bin/env -0; printf "</%s>" exeunt-env'"#;
const OPENING: &[u8] = b"<exeunt-env>";
const CLOSING: &[u8] = b"\0</exeunt-env>";

/// These describe the shell that was asked, and not the user's settings.
const SHELL_VARIABLES: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];

/// The variables that a login changes or adds.
pub(crate) async fn environment() -> Result<Vec<(OsText, OsText)>, HostError> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty());
    let shell = shell.unwrap_or_else(|| OsString::from("/bin/sh"));
    let failed = |why: String| HostError::Invalid(format!("the login shell {shell:?} {why}"));

    // The C shells take `-l` only on its own. Others read their rc file only when interactive.
    let is_csh =
        Path::new(&shell).file_name().is_some_and(|name| name.as_bytes().ends_with(b"csh"));
    let flags: &[&str] = if is_csh { &["-l"] } else { &["-l", "-i", "-c", SCRIPT] };
    // In a session of its own, an interactive shell finds no terminal to take from our caller.
    let spec = Spec::new(&shell).args(flags).pipes(Stdin::Piped, Grouping::OwnSession);
    let owner = Owner::new("login");
    let spawned = spec.spawn(&owner.runner());
    let mut process = spawned.map_err(|error| failed(format!("did not start: {error}")))?;
    if let Some(mut input) = process.take_input() {
        // This is for the C shells, and for one that the start-up files `exec` in place of theirs.
        let fed = input.write_all(format!(" {SCRIPT}\n").as_bytes()).await;
        ignore(fed, "the shell may have finished without reading");
    }

    let printed = tokio::time::timeout(LOGIN_TIMEOUT, printed(&mut process)).await;
    let printed =
        printed.unwrap_or_else(|_| Err(format!("took more than {LOGIN_TIMEOUT:?} to start")));
    let printed = printed.map_err(failed)?;
    // Dropping a shell that still runs would also kill the agents that it has started.
    ignore(tokio::time::timeout(EXIT_TIMEOUT, process.wait()).await, "it is killed instead");

    let variables = printed.split(|&byte| byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
        Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
    });
    let is_changed = |&(name, value): &(&OsStr, &OsStr)| {
        !name.is_empty()
            && !SHELL_VARIABLES.iter().any(|own| name == *own)
            && env::var_os(name).is_none_or(|ours| ours != value)
    };
    Ok(variables
        .filter(is_changed)
        .map(|(name, value)| (OsText::new(name), OsText::new(value)))
        .collect())
}

/// What the shell prints between the marks, or what it does instead.
async fn printed(process: &mut Process) -> Result<Vec<u8>, String> {
    let (mut buffer, mut output, mut last_error) = (vec![0; 16 << 10], Vec::new(), String::new());
    while let Some(Event::Output { stream, len }) =
        process.next(&mut buffer).await.map_err(|error| format!("could not be read: {error}"))?
    {
        if stream == Stream::Stderr {
            let said = String::from_utf8_lossy(&buffer[..len]);
            last_error = said.trim_end().lines().last().map_or(last_error, str::to_owned);
            continue;
        }
        let unsearched = output.len().saturating_sub(CLOSING.len());
        output.extend_from_slice(&buffer[..len]);
        if let Some(end) = memmem::find(&output[unsearched..], CLOSING).map(|at| unsearched + at)
            && let Some(start) = memmem::find(&output[..end], OPENING)
        {
            return Ok(output[start + OPENING.len()..end].to_vec());
        }
        if output.len() > MAX_OUTPUT {
            return Err(format!("printed more than {} MiB", MAX_OUTPUT >> 20));
        }
    }
    Err(format!("ended before it ran a command; its last error was {last_error:?}"))
}
