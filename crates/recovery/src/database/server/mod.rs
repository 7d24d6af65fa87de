//! A PostgreSQL server's connection settings, parsed as libpq does.

mod certificate;
mod parameters;
mod passfile;
mod tls;

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use exeunt_detached::escaped;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode, SslNegotiation};

use self::parameters::{Parameters, in_home};
pub(super) use self::passfile::Passfile;
pub(super) use self::tls::Tls;
use super::InvalidDatabase;

const DEFAULT_PORT: u16 = 5432;
/// Where builds of libpq look for a socket when no host is named.
const SOCKET_DIRS: [&str; 3] = ["/var/run/postgresql", "/run/postgresql", "/tmp"];

#[derive(Clone)]
pub(super) struct Server {
    /// All that is the same for every host. It names none.
    config: Config,
    pub(super) endpoints: Vec<Endpoint>,
    /// Absent where no connection is encrypted.
    pub(super) tls: Option<Tls>,
    pub(super) passfile: Option<PathBuf>,
    /// For each address of each host.
    pub(super) connect_timeout: Option<Duration>,
    /// The kinds of session to look for among the hosts, in order.
    pub(super) wanted: &'static [Role],
    pub(super) is_shuffled: bool,
}

/// One of the hosts that a URL lists.
#[derive(Debug, Clone)]
pub(super) struct Endpoint {
    /// A name, an address, or the directory of a socket.
    pub(super) host: String,
    /// Where to connect without looking the name up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

/// What `target_session_attrs` can ask of a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
}

/// Where the password for a host came from, for the error if the login fails.
pub(super) enum Password {
    Given,
    FromFile {
        has_outer_space: bool,
    },
    /// Why the password file has none.
    Lacking(String),
}

impl Server {
    /// The driver's settings for one address, or for a socket.
    pub(super) fn config_for(
        &self,
        endpoint: &Endpoint,
        address: Option<IpAddr>,
        passfile: &Passfile,
    ) -> (Config, Password) {
        let mut config = self.config.clone();
        config.host(&endpoint.host).port(endpoint.port);
        match address {
            Some(address) => config.hostaddr(address),
            // libpq ignores `sslmode` on a socket.
            None => config.ssl_mode(SslMode::Disable),
        };
        if config.get_password().is_some() {
            return (config, Password::Given);
        }
        let user = self.config.get_user().unwrap_or_default();
        let (dbname, port) = (self.config.get_dbname().unwrap_or(user), endpoint.port.to_string());
        let look_up = |host| passfile.password([host, &port, dbname, user]);
        let found = match SOCKET_DIRS.contains(&endpoint.host.as_str()) {
            true => look_up("localhost").or_else(|why| look_up(&endpoint.host).map_err(|_| why)),
            false => look_up(&endpoint.host),
        };
        let password = found.map_or_else(Password::Lacking, |password| {
            config.password(&password);
            Password::FromFile { has_outer_space: password.trim() != password }
        });
        (config, password)
    }

    fn new(parameters: &Parameters) -> Result<Self, String> {
        let (endpoints, mut config) = (endpoints(parameters)?, Config::new());
        set_login(&mut config, parameters)?;
        set_keepalives(&mut config, parameters)?;
        parameters.choice("gssencmode", &[("disable", ()), ("prefer", ())])?;
        parameters.choice("min_protocol_version", &[("3.0", ())])?;

        let is_encrypted = is_encrypted(parameters, &endpoints)?;
        config.ssl_mode(if is_encrypted { SslMode::Require } else { SslMode::Disable });
        let negotiations =
            [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
        if let Some(negotiation) = parameters.choice("sslnegotiation", &negotiations)? {
            config.ssl_negotiation(negotiation);
        }
        let uses_tls = is_encrypted && !endpoints.iter().all(Endpoint::is_socket);

        let roles: [(&str, &[Role]); 6] = [
            ("any", &[Role::Any]),
            ("read-write", &[Role::ReadWrite]),
            ("read-only", &[Role::ReadOnly]),
            ("primary", &[Role::Primary]),
            ("standby", &[Role::Standby]),
            ("prefer-standby", &[Role::Standby, Role::Any]),
        ];
        let orders = [("disable", false), ("random", true)];
        Ok(Self {
            config,
            endpoints,
            tls: uses_tls.then(|| Tls::new(parameters)).transpose()?,
            passfile: parameters.path("passfile").or_else(|| in_home(".pgpass")),
            connect_timeout: positive(parameters, "connect_timeout")?.map(Duration::from_secs),
            wanted: parameters.choice("target_session_attrs", &roles)?.unwrap_or(&[Role::Any]),
            is_shuffled: parameters.choice("load_balance_hosts", &orders)?.unwrap_or(false),
        })
    }
}

impl FromStr for Server {
    type Err = InvalidDatabase;

    fn from_str(url: &str) -> Result<Self, InvalidDatabase> {
        let server = Parameters::of_url(url).and_then(|parameters| Self::new(&parameters));
        server.map_err(|why| InvalidDatabase(format!("the ledger's URL is not valid: {why}")))
    }
}

fn endpoints(parameters: &Parameters) -> Result<Vec<Endpoint>, String> {
    let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|key| parameters.list(key));
    let count = hosts.len().max(addresses.len()).max(1);
    let is_listed = |list: &[&str]| list.is_empty() || list.len() == count;
    if !is_listed(&hosts) || !is_listed(&addresses) || !is_listed(&ports) && ports.len() != 1 {
        return Err("host, hostaddr and port must list as many items, or port just one".to_owned());
    }
    let endpoint = |at: usize| {
        let given = |item: &&&str| !item.is_empty();
        let port = ports.get(at).or(ports.first()).filter(given).map(|port| port.trim().parse());
        let port = port.unwrap_or(Ok(DEFAULT_PORT));
        let port =
            port.map_err(|_| format!("{} is not from 1 to 65535", parameters.name("port")))?;
        let address = addresses.get(at).filter(given).map(|it| it.parse::<IpAddr>()).transpose();
        let address =
            address.map_err(|_| format!("{} is not an IP address", parameters.name("hostaddr")))?;
        let host = match (hosts.get(at).filter(given), address) {
            (Some(host), None) => (*host).to_owned(),
            (Some(host), Some(_)) if !host.starts_with('/') => (*host).to_owned(),
            (_, Some(address)) => address.to_string(),
            (None, None) => {
                let has_socket = |dir: &&str| Path::new(&format!("{dir}/.s.PGSQL.{port}")).exists();
                SOCKET_DIRS.into_iter().find(has_socket).unwrap_or(SOCKET_DIRS[0]).to_owned()
            }
        };
        Ok(Endpoint { host, address, port })
    };
    (0..count).map(endpoint).collect()
}

/// No mode falls back to plain text, and only the URL can turn TLS off for another machine.
fn is_encrypted(parameters: &Parameters, endpoints: &[Endpoint]) -> Result<bool, String> {
    let is_near = endpoints.iter().all(Endpoint::is_on_this_machine);
    let usual = !is_near || parameters.is_explicit("sslrootcert");
    let mut modes = vec![("require", true), ("verify-ca", true), ("verify-full", true)];
    if !parameters.is_explicit("sslmode") || endpoints.iter().all(Endpoint::is_socket) {
        modes.extend([("disable", usual), ("allow", usual), ("prefer", usual)]);
    } else {
        modes.push(("disable", false));
    }
    Ok(parameters.choice("sslmode", &modes)?.unwrap_or(usual))
}

fn set_login(config: &mut Config, parameters: &Parameters) -> Result<(), String> {
    config.user(match parameters.get("user") {
        Some(user) => user.to_owned(),
        None => whoami::username().map_err(|error| format!("it names no user: {error}"))?,
    });
    if let Some(password) = parameters.get("password") {
        config.password(password);
    }
    if let Some(dbname) = parameters.get("dbname") {
        config.dbname(dbname);
    }
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    let name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(name.unwrap_or("exeunt"));
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = parameters.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    Ok(())
}

fn set_keepalives(config: &mut Config, parameters: &Parameters) -> Result<(), String> {
    config.keepalives(parameters.number::<i32>("keepalives")? != Some(0));
    if let Some(seconds) = positive(parameters, "keepalives_idle")? {
        config.keepalives_idle(Duration::from_secs(seconds));
    }
    if let Some(seconds) = positive(parameters, "keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds));
    }
    if let Some(count) = positive(parameters, "keepalives_count")? {
        config.keepalives_retries(count as u32);
    }
    if let Some(millis) = positive(parameters, "tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis));
    }
    Ok(())
}

/// A number for which zero or less means the default.
fn positive(parameters: &Parameters, key: &str) -> Result<Option<u64>, String> {
    Ok(parameters.number::<i32>(key)?.filter(|&number| number > 0).map(|number| number as u64))
}

impl Endpoint {
    pub(super) fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    fn is_on_this_machine(&self) -> bool {
        let is_loopback = self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        (self.is_socket() || self.host == "localhost" || is_loopback)
            && self.address.is_none_or(|address| address.is_loopback())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_socket() {
            true => write!(f, "[{}]", escaped(&self.host)),
            false => write!(f, "{}:{}", escaped(&self.host), self.port),
        }
    }
}

/// Shows the user, the hosts and the database, and never the password.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = Vec::from_iter(self.endpoints.iter().map(Endpoint::to_string)).join(",");
        let user = escaped(self.config.get_user().unwrap_or_default());
        let dbname = escaped(self.config.get_dbname().unwrap_or_default());
        write!(f, "postgres://{user}@{places}/{dbname}")
    }
}
