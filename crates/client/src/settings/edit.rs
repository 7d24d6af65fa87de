//! Adding and removing a host in a file that a person wrote.
//!
//! The text is spliced where the parser says that things are, so every other byte stays as it was.
//! The result is saved only if it reads back as the old settings with just that change.

use std::ops::Range;
use std::path::Path;
use std::{fmt, fs, io};

use exeunt_detached::blocking;
use exeunt_exit_evidence::Name;
use exeunt_sys::fs::{PrivateDir, StorageError, private_dir, private_file};
use toml::de::{DeTable, DeValue};
use toml::{Spanned, Table, Value};

use super::host::check_name;
use super::{HostSettings, Settings, settings_file, unusable};
use crate::hosts::no_such_host;
use crate::{Error, ErrorCode, Result};

const HOSTS: &str = "hosts";
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Adding the very same host again changes nothing.
pub(crate) async fn add_host(name: Name, host: HostSettings) -> Result<()> {
    host.check()?;
    check_name(&name)?;
    let fields = Table::try_from(&host).map_err(Error::cannot("encode the host"))?;
    change(move |settings, text| match settings.hosts.get(&name) {
        Some(same) if *same == host => Ok(None),
        Some(other) => {
            let message = format!("{name} is already `{other}`; `exeunt host rm` frees the name");
            Err(Error::new(ErrorCode::HostExists, message))
        }
        None => {
            let edited = with_host(text, name.as_str(), &fields);
            Ok(Some(Change { name, fields: Some(fields), edited }))
        }
    })
    .await
}

pub(crate) async fn remove_host(name: Name) -> Result<()> {
    change(move |settings, text| match settings.hosts.contains_key(&name) {
        true => Ok(Some(Change { edited: without_host(text, name.as_str()), name, fields: None })),
        false => Err(no_such_host(&name)),
    })
    .await
}

struct Change {
    name: Name,
    /// What the host is to be from now on.
    fields: Option<Table>,
    edited: Option<String>,
}

impl Change {
    /// The edited text, if that is all that differs from `text`.
    fn checked(self, text: &str) -> Option<String> {
        let read = |text: &str| {
            let mut others: Table = text.parse().ok()?;
            let hosts = others.remove(HOSTS).map_or(Ok(Table::new()), Value::try_into);
            Some((others, hosts.ok()?))
        };
        let (others, mut hosts) = read(text)?;
        match self.fields {
            Some(fields) => hosts.insert(self.name.to_string(), fields.into()),
            None => hosts.remove(self.name.as_str()),
        };
        self.edited.filter(|edited| read(edited) == Some((others, hosts)))
    }
}

async fn change(
    plan: impl FnOnce(&Settings, &str) -> Result<Option<Change>> + Send + 'static,
) -> Result<()> {
    let changed = blocking("change the settings", || change_file(plan)).await;
    changed.map_err(Error::cannot("change the settings"))?
}

fn change_file(plan: impl FnOnce(&Settings, &str) -> Result<Option<Change>>) -> Result<()> {
    let nowhere = "cannot tell where to keep settings: set EXEUNT_HOME, XDG_CONFIG_HOME or HOME";
    let named = settings_file().ok_or_else(|| Error::new(ErrorCode::Storage, nowhere))?;
    let failed = |cause: &dyn fmt::Display| {
        Error::new(ErrorCode::Storage, format!("cannot change {named:?}: {cause}"))
    };
    let (io_failed, storage_failed) =
        (|it: io::Error| failed(&it), |it: StorageError| failed(it.cause()));
    // A link into somebody's dotfiles stays a link.
    let path = make_writable(&named).and_then(|()| fs::canonicalize(&named)).map_err(io_failed)?;
    let dir = PrivateDir::at(path.parent().unwrap_or(&path));
    // The file itself is about to be replaced, so it cannot hold the lock.
    let _lock = dir.lock(".").map_err(storage_failed)?;

    let whole = fs::read_to_string(&path).map_err(io_failed)?;
    let text = whole.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&whole);
    let Some(change) = plan(&Settings::parse(&named, text)?, text)? else { return Ok(()) };
    let too_odd = "its hosts are laid out in a way that only you can edit";
    let edited = change.checked(text).ok_or_else(|| unusable(&named, "", too_odd))?;

    let edited = format!("{}{edited}", &whole[..whole.len() - text.len()]);
    let next = dir.stage_durably(edited.as_bytes()).map_err(storage_failed)?;
    fs::metadata(&path)
        .and_then(|it| next.file().set_permissions(it.permissions()))
        .map_err(io_failed)?;
    next.publish(&path).and_then(|()| dir.sync()).map_err(storage_failed)
}

/// Makes the file if there is none, and fails if it is read-only.
fn make_writable(path: &Path) -> io::Result<()> {
    private_dir().recursive(true).create(path.parent().unwrap_or(path))?;
    private_file().append(true).open(path).map(drop)
}

fn with_host(text: &str, name: &str, fields: &Table) -> Option<String> {
    let key = if name.contains('.') { format!("\"{name}\"") } else { name.to_owned() };
    let root = DeTable::parse(text).ok()?.into_inner();
    if let Some(hosts) = root.get(HOSTS).filter(|hosts| is_inline(text, hosts)) {
        let (before, after) = text.split_at(hosts.span().start + 1);
        let comma = if hosts.get_ref().as_table()?.is_empty() { " " } else { "," };
        return Some(format!("{before} {key} = {}{comma}{after}", Value::from(fields.clone())));
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = match text.lines().last() {
        None => "",
        Some(_) if !text.ends_with('\n') => "\n\n",
        Some(_) => "\n",
    };
    Some(text.to_owned() + &format!("{gap}[{HOSTS}.{key}]\n{fields}").replace('\n', newline))
}

/// Takes out the lines that define the host. A comment on a line of its own stays.
fn without_host(text: &str, name: &str) -> Option<String> {
    let root = DeTable::parse(text).ok()?.into_inner();
    let hosts = root.get(HOSTS)?;
    let (key, host) = hosts.get_ref().as_table()?.get_key_value(name)?;
    let entry = key.span().start..host.span().end;
    if is_inline(text, hosts) {
        let (before, after) = (text.get(..entry.start)?, text.get(entry.end..)?);
        return Some(match after.trim_start().strip_prefix(',') {
            Some(after) => [before.trim_end_matches(' '), after].concat(),
            None => [before.trim_end_matches(' ').trim_end_matches(','), after].concat(),
        });
    }
    let fields = host.get_ref().as_table()?.iter();
    let mut spans = Vec::from_iter(fields.map(|(key, value)| key.span().start..value.span().end));
    spans.push(entry);

    let (mut kept, mut start, mut follows_cut) = (Vec::<&str>::new(), 0, false);
    // The end of the text stands for a blank line.
    for line in text.split_inclusive('\n').chain([""]) {
        let is_cut = |span: &Range<usize>| span.start < start + line.len() && start < span.end;
        if spans.iter().any(is_cut) {
            follows_cut = true;
        } else {
            // Of the blank lines around what is gone, one is enough.
            if std::mem::take(&mut follows_cut) && line.trim().is_empty() {
                kept.pop_if(|last| last.trim().is_empty());
            }
            kept.push(line);
        }
        start += line.len();
    }
    Some(kept.concat())
}

fn is_inline(text: &str, table: &Spanned<DeValue<'_>>) -> bool {
    text.get(table.span()).is_some_and(|written| written.starts_with('{'))
}
