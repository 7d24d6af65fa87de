//! One `kubectl proxy` on a private socket, through which every request to the API goes.
//!
//! That is the user's own login, with the API's own statuses, pages and watches, and no process for each request.

use std::ffi::OsStr;
use std::future::pending;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use exeunt_detached::ignore;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::handshake;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::Child;
use tokio::time::timeout;

use crate::kubectl::{self, Kubectl};

/// Runs `kubectl` until our end of its input closes, which the kernel sees to if we are killed. Its
/// complaints go to a file, since nobody would empty a pipe. The process group is its own.
const SUPERVISE: &str = r#"dir=$1; shift; exec 3<&0
{ read -r _ <&3; rm -rf "$dir"; kill 0; } >/dev/null 2>&1 &
exec "$@" </dev/null 3<&- 2>"$dir/said""#;

pub(super) type Body = BoxStream<'static, io::Result<Bytes>>;

#[derive(Debug)]
pub(super) struct Proxy {
    child: Child,
    dir: TempDir,
}

impl Proxy {
    pub(super) async fn start(kubectl: &Kubectl, patience: Duration) -> Result<Self, String> {
        let program = &kubectl.program;
        let failed = |why: io::Error| format!("cannot run {program:?}: {why}");
        // A socket's path is short, which `TMPDIR` need not be.
        let private = PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new()
            .prefix("exeunt-")
            .permissions(private)
            .tempdir_in("/tmp")
            .map_err(failed)?;
        let mut command = kubectl::command(OsStr::new("/bin/sh"), ["-c", SUPERVISE, "sh"]);
        command.arg(dir.path()).arg(program).args(kubectl.args("proxy")).kill_on_drop(false);
        command.arg(format!("--unix-socket={}/api", dir.path().display()));
        command.arg(format!("--accept-paths=^/api/v1/namespaces/{}(/|$)", kubectl.namespace));
        // By default it would itself refuse to ask whether we may exec.
        command.arg("--reject-paths=^$");
        let mut proxy = Self { child: command.spawn().map_err(failed)?, dir };

        let stdout = proxy.child.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe.into());
        let (mut stdout, mut line) =
            (BufReader::new(stdout.map_err(failed)?).take(4096), Vec::new());
        let read = timeout(patience, stdout.read_until(b'\n', &mut line)).await;
        if matches!(read, Ok(Ok(_))) && line.starts_with(b"Starting to serve") {
            return Ok(proxy);
        }
        let said = std::fs::read(proxy.dir.path().join("said")).map_err(failed)?;
        Err(kubectl::words(&[said, line].concat())
            .unwrap_or(format!("{program:?} started no proxy")))
    }

    /// Its socket, unless it has ended.
    pub(super) fn socket(&mut self) -> Option<PathBuf> {
        matches!(self.child.try_wait(), Ok(None)).then(|| self.dir.path().join("api"))
    }
}

/// Makes one request, on a connection of its own that ends with the body.
pub(super) async fn exchange(
    socket: PathBuf,
    request: Request<Full<Bytes>>,
) -> io::Result<Response<Body>> {
    let stream = TokioIo::new(UnixStream::connect(socket).await?);
    let (mut sender, connection) = handshake(stream).await.map_err(io::Error::other)?;
    let mut connection = Box::pin(connection.fuse());
    let response = beside(&mut connection, sender.send_request(request)).await;
    Ok(response.map_err(io::Error::other)?.map(|body| {
        let chunks = stream::unfold((connection, body), async |(mut connection, mut body)| {
            let frame = beside(&mut connection, body.frame()).await?.map_err(io::Error::other);
            Some((frame.map(|it| it.into_data().unwrap_or_default()), (connection, body)))
        });
        chunks.boxed()
    }))
}

/// Does `work`, which makes progress only while its connection is polled.
async fn beside<T>(
    connection: impl Future<Output = hyper::Result<()>>,
    work: impl Future<Output = T>,
) -> T {
    let drive = async {
        ignore(connection.await, "the request or its body fails with the same error");
        pending().await
    };
    tokio::select! { biased; done = work => done, never = drive => never }
}
