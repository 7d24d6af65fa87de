//! Two calls to the user's systemd manager, over its private socket, which needs no bus.
//!
//! This writes just those D-Bus messages. A library for the protocol would be larger than the keeper.

use std::path::Path;
use std::{env, io};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::unit::cgroups_of;

const METHOD_CALL: u8 = 1;
const METHOD_RETURN: u8 = 2;
const ERROR: u8 = 3;
/// The manager's signals, which it sends unasked, are far shorter.
const MAX_MESSAGE: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Manager {
    socket: BufReader<UnixStream>,
    serial: u32,
}

impl Manager {
    /// `None` if there is none, or it counts pids or cgroups otherwise than we do.
    pub(super) async fn connect() -> io::Result<Option<Self>> {
        let Some(dir) = env::var_os("XDG_RUNTIME_DIR") else { return Ok(None) };
        let socket = match UnixStream::connect(Path::new(&dir).join("systemd/private")).await {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            socket => socket?,
        };
        let (peer, uid) = (socket.peer_cred()?, rustix::process::geteuid().as_raw());
        let Some(pid) = peer.pid().filter(|&pid| pid > 0 && peer.uid() == uid) else {
            return Ok(None);
        };
        if cgroups_of(&pid.to_string()).is_ok_and(|cgroups| cgroups.contains("/..")) {
            return Ok(None);
        }

        // No pid is sent until it answers. A manager that wakes much later could find another process there.
        let (mut socket, mut answer) = (BufReader::new(socket), String::new());
        let identity: String =
            uid.to_string().bytes().map(|digit| format!("{digit:02x}")).collect();
        socket.write_all(format!("\0AUTH EXTERNAL {identity}\r\nBEGIN\r\n").as_bytes()).await?;
        (&mut socket).take(256).read_line(&mut answer).await?;
        match answer.starts_with("OK ") {
            true => Ok(Some(Self { socket, serial: 0 })),
            false => Err(io::Error::other(format!("the manager answered {answer:?}"))),
        }
    }

    /// Queues the start of a scope for those processes. We may make cgroups within it, and it goes once it is empty.
    pub(super) async fn start_scope(
        &mut self,
        name: &str,
        description: &str,
        pids: &[u32],
    ) -> io::Result<()> {
        let mut body = Wire::default();
        body.string(name).string("fail").array(8, |all| {
            all.property("Description", "s").string(description);
            all.property("CollectMode", "s").string("inactive-or-failed");
            all.property("Delegate", "b").number(1);
            all.property("PIDs", "au").numbers(pids);
        });
        body.array(8, |_| {});
        self.call("StartTransientUnit", "ssa(sv)a(sa(sv))", &body).await
    }

    /// Moves processes to a cgroup within a scope. The manager can do that from a login session, and we cannot.
    pub(super) async fn attach(
        &mut self,
        scope: &str,
        cgroup: &str,
        pids: &[u32],
    ) -> io::Result<()> {
        let mut body = Wire::default();
        body.string(scope).string(&format!("/{cgroup}")).numbers(pids);
        self.call("AttachProcessesToUnit", "ssau", &body).await
    }

    async fn call(&mut self, method: &str, signature: &str, body: &Wire) -> io::Result<()> {
        self.serial += 1;
        let mut message = Wire(vec![b'l', METHOD_CALL, 0, 1]);
        message.number(body.0.len() as u32).number(self.serial).array(8, |fields| {
            fields.field(1, "o").string("/org/freedesktop/systemd1");
            fields.field(2, "s").string("org.freedesktop.systemd1.Manager");
            fields.field(3, "s").string(method);
            fields.field(8, "g").signature(signature);
        });
        message.align(8).0.extend(&body.0);
        self.socket.write_all(&message.0).await?;
        loop {
            match self.receive().await? {
                (METHOD_RETURN, _) => return Ok(()),
                // Its body is a length, and then why.
                (ERROR, body) => {
                    let why = String::from_utf8_lossy(body.get(4..).unwrap_or_default());
                    return Err(io::Error::other(format!(
                        "{method}: {}",
                        why.trim_end_matches('\0')
                    )));
                }
                _ => {}
            }
        }
    }

    /// The next message's type and body.
    async fn receive(&mut self) -> io::Result<(u8, Vec<u8>)> {
        let mut header = [0; 16];
        self.socket.read_exact(&mut header).await?;
        let from_bytes = if header[0] == b'l' { u32::from_le_bytes } else { u32::from_be_bytes };
        let [body, fields] = [1, 3].map(|word| from_bytes(header.as_chunks().0[word]) as usize);
        if body.max(fields) > MAX_MESSAGE {
            return Err(io::Error::other("the manager's message is too long"));
        }
        let mut rest = vec![0; fields.next_multiple_of(8) + body];
        self.socket.read_exact(&mut rest).await?;
        Ok((header[1], rest.split_off(fields.next_multiple_of(8))))
    }
}

/// Values in D-Bus's little-endian encoding.
#[derive(Debug, Default)]
struct Wire(Vec<u8>);

impl Wire {
    fn align(&mut self, to: usize) -> &mut Self {
        self.0.resize(self.0.len().next_multiple_of(to), 0);
        self
    }

    fn number(&mut self, number: u32) -> &mut Self {
        self.align(4).0.extend(number.to_le_bytes());
        self
    }

    fn numbers(&mut self, numbers: &[u32]) {
        self.array(4, |all| all.0.extend(numbers.iter().flat_map(|number| number.to_le_bytes())));
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u32).0.extend(text.bytes().chain([0]));
        self
    }

    fn signature(&mut self, types: &str) -> &mut Self {
        self.0.extend([types.len() as u8].into_iter().chain(types.bytes()).chain([0]));
        self
    }

    /// `alignment` is that of its elements.
    fn array(&mut self, alignment: usize, elements: impl FnOnce(&mut Self)) {
        let length_at = self.number(0).0.len() - 4;
        let start = self.align(alignment).0.len();
        elements(self);
        let length = (self.0.len() - start) as u32;
        self.0[length_at..][..4].copy_from_slice(&length.to_le_bytes());
    }

    /// Begins a field of a message's header, whose value has that type.
    fn field(&mut self, code: u8, signature: &str) -> &mut Self {
        self.align(8).0.push(code);
        self.signature(signature)
    }

    /// Begins a unit's property, whose value has that type.
    fn property(&mut self, name: &str, signature: &str) -> &mut Self {
        self.align(8).string(name).signature(signature)
    }
}
