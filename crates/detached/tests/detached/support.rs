//! What the tests watch: the lines that were logged, and the calls that were made.

use std::fmt::{self, Write};
use std::future::pending;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Once};
use std::task::{Context, Waker};
use std::thread::{self, ThreadId};
use std::time::Duration;

use exeunt_detached::{BoxError, Owner};
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{self, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// A limit that only a hang reaches.
pub(crate) const LONG: Duration = Duration::from_secs(60);

pub(crate) const NONE: [&str; 0] = [];

pub(crate) type Fallible<T = ()> = Result<T, BoxError>;

pub(crate) async fn succeed() -> Fallible {
    Ok(())
}

pub(crate) async fn hang() -> Fallible {
    pending().await
}

pub(crate) async fn join(owner: &Owner) {
    owner.join(LONG).await.unwrap();
}

/// Polls `future` once, and returns whether it has to wait.
pub(crate) fn waits(future: Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// What happened, in order.
#[derive(Clone, Default)]
pub(crate) struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    pub(crate) fn note(&self, call: impl Into<String>) {
        self.0.lock().push(call.into());
    }

    /// A callback that notes `call`.
    pub(crate) fn noting(&self, call: &str) -> impl Fn() + Send + Sync + use<> {
        let (calls, call) = (self.clone(), call.to_owned());
        move || calls.note(&call)
    }

    /// A step that notes `call` and then does `rest`.
    pub(crate) fn step<F: Future>(
        &self,
        call: &str,
        rest: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        let (calls, call) = (self.clone(), call.to_owned());
        async move {
            calls.note(call);
            rest.await
        }
    }

    pub(crate) fn take(&self) -> Vec<String> {
        mem::take(&mut self.0.lock())
    }
}

/// The log, as `LEVEL message` or `LEVEL in SPAN: message`.
/// One subscriber serves every test, and each takes its own lines.
///
/// Every test that can log starts it first. `tracing` caches whether a call site is wanted, and a
/// site first reached while the subscriber is being set could be cached as unwanted for good.
pub(crate) struct Log;

struct LogLine {
    thread: ThreadId,
    text: String,
    fields: String,
}

static LINES: Mutex<Vec<LogLine>> = Mutex::new(Vec::new());

impl Log {
    pub(crate) fn start() -> Self {
        static SUBSCRIBE: Once = Once::new();
        SUBSCRIBE.call_once(|| {
            let subscriber = tracing_subscriber::registry().with(Self);
            tracing::subscriber::set_global_default(subscriber).unwrap();
        });
        Self
    }

    /// Takes the lines of this thread.
    pub(crate) fn take(&self) -> Vec<String> {
        take(|line| line.thread == thread::current().id()).map(|line| line.text).collect()
    }

    pub(crate) fn take_with_fields(&self) -> Vec<String> {
        let lines = take(|line| line.thread == thread::current().id());
        lines.map(|line| line.text + &line.fields).collect()
    }

    /// Takes the lines of any thread that contain `label`, which no other test may use.
    pub(crate) fn take_about(&self, label: &str) -> Vec<String> {
        take(|line| line.text.contains(label)).map(|line| line.text).collect()
    }
}

fn take(wanted: impl FnMut(&mut LogLine) -> bool) -> impl Iterator<Item = LogLine> {
    LINES.lock().extract_if(.., wanted).collect::<Vec<_>>().into_iter()
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, context: layer::Context<'_, S>) {
        let (mut text, mut fields) = (event.metadata().level().to_string(), String::new());
        if let Some(span) = context.event_span(event) {
            write!(text, " in {}:", span.name()).unwrap();
        }
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => write!(text, " {value:?}").unwrap(),
            name => write!(fields, " {name}={value:?}").unwrap(),
        });
        LINES.lock().push(LogLine { thread: thread::current().id(), text, fields });
    }
}
