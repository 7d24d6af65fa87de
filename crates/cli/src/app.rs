//! What every command is given, and the steps of start-up and exit.

use std::collections::HashSet;
use std::convert::Infallible;
use std::env;
use std::sync::Arc;
use std::time::Duration;

use exeunt_client::{Client, Error, ErrorCode, Result, Settings};
use exeunt_detached::{Owner, Root, on_thread};
use exeunt_error_boundary::SinkHandle;
use parking_lot::Mutex;

use crate::attendant::Terminal;
use crate::diagnostics;
use crate::out::{self, Out};
use crate::session::Interrupt;

/// The limit of each step of start-up and exit. A state directory on the network can hang.
const STEP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct App {
    pub client: Client,
    pub out: Out,
    pub terminal: Arc<Terminal>,
    pub sink: SinkHandle,
    /// Set by a command that is to end by `SIGINT`, and not with its status.
    pub interrupt: Arc<Mutex<Option<Interrupt>>>,
}

impl App {
    /// The root is there even if the start-up has failed, and has the steps of the exit.
    pub(crate) async fn start(out: Out, is_degradable: bool) -> (Root, Result<Self>) {
        // The root logs its start, so diagnostics come before it.
        let prepared = prepare();
        let root = Root::start("exeunt");
        root.on_flush("standard output", STEP_TIMEOUT, async { out::flush() });
        let app = async { Self::open(&root, prepared?, out, is_degradable).await }.await;
        (root, app)
    }

    async fn open(root: &Root, prepared: Prepared, out: Out, is_degradable: bool) -> Result<Self> {
        // Each of many waits may meet the same trouble.
        let said = Mutex::new(HashSet::new());
        let warn = move |warning: &str| {
            if said.lock().insert(warning.to_owned()) {
                out::note(warning);
            }
        };
        let (settings, sink) = prepared;
        let (terminal, keepers) = (Arc::new(Terminal::default()), Owner::new("keepers"));
        let program = env::current_exe().map_err(Error::cannot("find this program"))?;
        let mut builder =
            Client::builder().settings(settings).attendant(terminal.clone()).task_executor(program);
        if is_degradable {
            builder = builder.degraded(keepers.runner());
        }
        let open = on_thread("open the client", move || Ok::<_, Infallible>(builder.open()));
        let client = root.step("open the client", STEP_TIMEOUT, open).await;
        let client = client.map_err(Error::cannot("open the state directory"))??.on_warning(warn);

        let closing = client.clone();
        root.on_exit("close the client", STEP_TIMEOUT, async move { closing.close().await });
        let join = async move { keepers.join(STEP_TIMEOUT).await };
        root.on_exit("join the keepers", Duration::MAX, join);
        Ok(Self { client, out, terminal, sink, interrupt: Arc::default() })
    }
}

type Prepared = (Settings, SinkHandle);

/// The settings come first, so that a command which they refuse makes no state directory.
fn prepare() -> Result<Prepared> {
    let (settings, state) = (Settings::load()?, exeunt_client::make_state_dir()?);
    let sink = diagnostics::install(&state, true);
    let sink = sink.map_err(|error| Error::new(ErrorCode::BadSettings, error.to_string()))?;
    Ok((settings, sink))
}
