//! Catching a panic, and the hook that leaves its telling to whoever caught it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::OnceLock;
use std::{env, thread};

use crate::{Description, Failure};

/// Where panics go that no [`catch`] turns into a [`Failure`]. Set with the hook.
static REPORT_STRAY: OnceLock<fn(&Description)> = OnceLock::new();

thread_local! {
    static SCOPE: Cell<Scope> = const { Cell::new(Scope::Open) };
}

/// What would become of a panic on this thread.
enum Scope {
    /// No [`catch`] is waiting for it.
    Open,
    /// One is.
    Guarded,
    /// One is, and the hook has seen a panic that it has yet to receive.
    Unwinding(Box<Sighting>),
}

/// What only the hook can know about a panic.
struct Sighting {
    location: Option<String>,
    description: Description,
}

/// Runs `work`, and returns its panic as a [`Failure`].
///
/// There is no `UnwindSafe` bound, just as there is none on spawning a thread: whatever `work`
/// shares may be left half changed. After [`capture_panics`], the failure also says where the panic
/// happened, and nothing is printed.
///
/// ```
/// let failure = exeunt_error_boundary::catch(|| panic!("out of cheese")).unwrap_err();
/// assert_eq!(failure.to_string(), "panicked: out of cheese");
/// ```
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    let outer = enter(Scope::Guarded);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    match (result, enter(outer)) {
        (Ok(value), Scope::Open | Scope::Guarded) => Ok(value),
        (Ok(value), Scope::Unwinding(swallowed)) => {
            report_stray(&swallowed.description);
            Ok(value)
        }
        (Err(payload), Scope::Open | Scope::Guarded) => Err(Failure::from_panic(payload)),
        (Err(payload), Scope::Unwinding(seen)) => Err(Failure::panicked(payload, seen.location)),
    }
}

/// Replaces the process's panic hook, so that each panic is told once.
///
/// A panic that [`catch`] receives prints nothing, and its [`Failure`] gains the location. Any
/// other goes to `report_stray`: one outside a `catch` at once, and one that other code swallowed
/// inside a `catch` when that returns. `report_stray` may run inside the hook, where a panic aborts.
///
/// Where `RUST_BACKTRACE` asks for a backtrace, the previous hook runs as well. Only the first call
/// has any effect. The hook belongs to the program, so call this from `main`, not from a library.
pub fn capture_panics(report_stray: fn(&Description)) {
    // The standard library refuses to change the hook of a thread that is panicking.
    if thread::panicking() || REPORT_STRAY.set(report_stray).is_err() {
        return;
    }
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        sight(info);
        if env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
            previous(info);
        }
    }));
}

fn sight(info: &PanicHookInfo<'_>) {
    let location = info.location().map(ToString::to_string);
    let description = Description::of_panic(info.payload(), location.as_deref());
    match enter(Scope::Open) {
        Scope::Open => return report_stray(&description),
        Scope::Guarded if cfg!(panic = "abort") => return report_stray(&description),
        Scope::Guarded => {}
        // Either the earlier panic was swallowed, or this one comes from a destructor and the
        // process is about to abort. In neither case will a `catch` tell of it.
        Scope::Unwinding(earlier) => report_stray(&earlier.description),
    }
    enter(Scope::Unwinding(Box::new(Sighting { location, description })));
}

/// Sets this thread's scope and returns the one before. A thread being torn down stays open.
#[inline]
fn enter(scope: Scope) -> Scope {
    SCOPE.try_with(|current| current.replace(scope)).unwrap_or(Scope::Open)
}

#[cold]
fn report_stray(description: &Description) {
    if let Some(report) = REPORT_STRAY.get() {
        report(description);
    }
}
