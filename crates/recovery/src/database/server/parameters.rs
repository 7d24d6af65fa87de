//! libpq's connection parameters: from the URL, else a service file, else the environment.
//!
//! No error here repeats a value, since a mistyped URL can put its password in any of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs, io};

use percent_encoding::percent_decode_str;

/// Each parameter that is understood, and its variable if it has one.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// These tune a feature that the driver lacks, or one that a ledger does not depend on.
const IGNORED: &[&str] = &[
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_protocol_version",
    "oauth_client_id",
    "oauth_client_secret",
    "oauth_issuer",
    "oauth_scope",
    "sslcompression",
    "sslkeylogfile",
    "sslpassword",
];

/// The driver cannot do what these ask, and to ignore them would skip a check or change the login.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
];

const ESCAPING: &str = "write @, /, ? and & in a name or a password as %40, %2F, %3F and %26";

#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<&'static str, Value>,
}

struct Value {
    text: String,
    /// The variable that gave it, or that named its service.
    variable: Option<&'static str>,
}

impl Parameters {
    pub(super) fn of_url(url: &str) -> Result<Self, String> {
        let mut parameters = Self::default();
        parameters.read_url(url)?;
        parameters.fill_from("service", "PGSERVICE")?;
        parameters.read_service()?;
        for &(key, variable) in KNOWN.iter().chain(UNSUPPORTED) {
            parameters.fill_from(key, variable)?;
        }
        if env::var("PGREQUIRESSL").is_ok_and(|value| value.starts_with('1')) {
            parameters.fill("sslmode", "require", Some("PGREQUIRESSL"));
        }
        match UNSUPPORTED.iter().find(|(key, _)| parameters.get(key).is_some()) {
            Some((key, _)) => Err(format!("{} is not supported; remove it", parameters.name(key))),
            None => Ok(parameters),
        }
    }

    /// An empty value means the default.
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(|value| value.text.as_str()).filter(|text| !text.is_empty())
    }

    /// Whether the URL, or a service that the URL names, gives it.
    pub(super) fn is_explicit(&self, key: &str) -> bool {
        self.get(key).is_some() && self.values.get(key).is_some_and(|it| it.variable.is_none())
    }

    pub(super) fn path(&self, key: &str) -> Option<PathBuf> {
        self.get(key).map(PathBuf::from)
    }

    /// The items of a list, in which an empty one means the default.
    pub(super) fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).map(|list| list.split(',').collect()).unwrap_or_default()
    }

    pub(super) fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        let number = self.get(key).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| format!("{} is not a whole number", self.name(key)))
    }

    /// What the parameter's word stands for.
    pub(super) fn choice<T: Copy>(
        &self,
        key: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let Some(word) = self.get(key) else { return Ok(None) };
        match choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(word)) {
            Some(&(_, meaning)) => Ok(Some(meaning)),
            None => {
                let words = Vec::from_iter(choices.iter().map(|&(word, _)| word));
                Err(format!("{} must be one of {}", self.name(key), words.join(", ")))
            }
        }
    }

    /// The parameter, and where it was set if that is not the URL.
    pub(super) fn name(&self, key: &str) -> String {
        match self.values.get(key).and_then(|value| value.variable) {
            Some(variable) => format!("{key}, from {variable},"),
            None => key.to_owned(),
        }
    }

    /// `postgres://[USER[:PASSWORD]@][HOST[:PORT][,…]][/DBNAME][?KEY=VALUE[&…]]`
    fn read_url(&mut self, url: &str) -> Result<(), String> {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, places) = authority.split_once('@').unwrap_or(("", authority));
        // The rest of a password would be shown as a host or a database.
        if places.contains('@') || dbname.contains('@') && authority.contains(':') {
            return Err(ESCAPING.to_owned());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let places: Vec<_> = places.split(',').map(host_and_port).collect::<Result<_, _>>()?;
        let (hosts, ports): (Vec<_>, Vec<_>) = places.into_iter().unzip();
        if ports.iter().any(|port| !port.bytes().all(|byte| byte.is_ascii_digit())) {
            return Err(format!("a port is not a number; {ESCAPING}"));
        }
        let (host, port) = (hosts.join(","), ports.join(","));
        for (key, value) in [
            ("user", user),
            ("password", password),
            ("host", &host),
            ("port", &port),
            ("dbname", dbname),
        ] {
            if !value.is_empty() {
                self.fill(key, &decode(value)?, None);
            }
        }

        // What is taken for a parameter's name may be the end of a password.
        let may_hold_password = query.contains("password=") || query.contains('@');
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let missing = || format!("a parameter has no `=`; {ESCAPING}");
            let (key, value) = parameter.split_once('=').ok_or_else(missing)?;
            let (key, value) = (decode(key)?, decode(value)?);
            let (key, value) = match (key.as_str(), value.as_str()) {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                ("requiressl", "0") => continue,
                ("keepalives_retries", count) => ("keepalives_count", count),
                other => other,
            };
            match known(key) {
                Some(key) => {
                    self.values.insert(key, Value { text: value.to_owned(), variable: None });
                }
                None if may_hold_password => {
                    return Err(format!("libpq does not know one of its parameters; {ESCAPING}"));
                }
                None => return Err(format!("libpq has no parameter {key:?}; remove it")),
            }
        }
        Ok(())
    }

    fn read_service(&mut self) -> Result<(), String> {
        let Some(service) = self.get("service").map(str::to_owned) else { return Ok(()) };
        let variable = self.values.get("service").and_then(|value| value.variable);
        let own = env::var_os("PGSERVICEFILE").map(PathBuf::from);
        let shared = env::var_os("PGSYSCONFDIR").unwrap_or("/etc/postgresql-common".into());
        let files = own.or_else(|| in_home(".pg_service.conf")).into_iter();
        let files = Vec::from_iter(files.chain([Path::new(&shared).join("pg_service.conf")]));
        for file in &files {
            let text = match read_text(file) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                text => text.map_err(|error| format!("cannot read {file:?}: {error}"))?,
            };
            let header = format!("[{service}]");
            let lines = text.lines().map(str::trim).zip(1..);
            let mut lines = lines.skip_while(|(line, _)| !line.starts_with(&header));
            if lines.next().is_none() {
                continue;
            }
            for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
                if line.is_empty() || line.starts_with('#') {
                    continue;
                }
                let setting = line.split_once('=').and_then(|(key, it)| Some((known(key)?, it)));
                let (key, value) = setting.ok_or_else(|| {
                    format!(
                        "{file:?}, line {number}: expected one of libpq's parameters as KEY=VALUE"
                    )
                })?;
                self.fill(key, value, variable);
            }
            return Ok(());
        }
        Err(format!("the {} is not defined in any of {files:?}", self.name("service")))
    }

    fn fill_from(&mut self, key: &'static str, variable: &'static str) -> Result<(), String> {
        if !variable.is_empty()
            && let Some(value) = env::var_os(variable)
        {
            let text = value.to_str().ok_or_else(|| format!("{variable} is not UTF-8"))?;
            self.fill(key, text, Some(variable));
        }
        Ok(())
    }

    /// Sets the parameter unless it is set.
    fn fill(&mut self, key: &'static str, text: &str, variable: Option<&'static str>) {
        self.values.entry(key).or_insert_with(|| Value { text: text.to_owned(), variable });
    }
}

fn known(key: &str) -> Option<&'static str> {
    let keys = KNOWN.iter().chain(UNSUPPORTED).map(|&(key, _)| key);
    keys.chain(IGNORED.iter().copied()).find(|known| *known == key)
}

fn host_and_port(place: &str) -> Result<(&str, &str), String> {
    let Some(bracketed) = place.strip_prefix('[') else {
        return Ok(place.split_once(':').unwrap_or((place, "")));
    };
    let (address, rest) = bracketed.split_once(']').ok_or("an IPv6 address lacks its `]`")?;
    Ok((address, rest.strip_prefix(':').unwrap_or(rest)))
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "a part of it is not UTF-8; write % as %25".to_owned())
}

pub(super) fn in_home(path: &str) -> Option<PathBuf> {
    Some(env::home_dir()?.join(path))
}

/// A file that a person wrote, without the byte order mark that their editor may have added.
pub(super) fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
