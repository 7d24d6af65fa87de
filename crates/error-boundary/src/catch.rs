//! Catching a panic, and the panic hook that leaves reporting to whoever caught it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::OnceLock;
use std::{env, thread};

use crate::{Description, Failure};

/// Reports the panics that no [`catch`] turns into a [`Failure`]. It is set with the hook.
static REPORT_UNCAUGHT: OnceLock<fn(&Description)> = OnceLock::new();

thread_local! {
    static SCOPE: Cell<Scope> = const { Cell::new(Scope::Unguarded) };
}

/// What would become of a panic on this thread.
enum Scope {
    /// No [`catch`] is waiting for it.
    Unguarded,
    /// A [`catch`] is waiting for it.
    Guarded,
    /// The hook has seen a panic, which has not reached its [`catch`] yet.
    Unwinding(Box<PanicDetails>),
}

/// What only the hook can know about a panic.
struct PanicDetails {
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
        (Ok(value), Scope::Unguarded | Scope::Guarded) => Ok(value),
        (Ok(value), Scope::Unwinding(swallowed)) => {
            report_uncaught(&swallowed.description);
            Ok(value)
        }
        (Err(payload), Scope::Unguarded | Scope::Guarded) => Err(Failure::from_panic(payload)),
        (Err(payload), Scope::Unwinding(seen)) => Err(Failure::panicked(payload, seen.location)),
    }
}

/// Replaces the process's panic hook, so that each panic is reported once.
///
/// A panic that [`catch`] receives prints nothing, and its [`Failure`] gains the location. Any
/// other goes to `report_uncaught`: one outside a `catch` at once, and one that other code swallowed
/// inside a `catch` when that returns. `report_uncaught` may run inside the hook, where a panic aborts.
///
/// Where `RUST_BACKTRACE` asks for a backtrace, the previous hook runs as well. Only the first call
/// has any effect. The hook belongs to the program, so call this from `main`, not from a library.
pub fn capture_panics(report_uncaught: fn(&Description)) {
    // The standard library refuses to change the hook of a thread that is panicking.
    if thread::panicking() || REPORT_UNCAUGHT.set(report_uncaught).is_err() {
        return;
    }
    let previous = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        on_panic(info);
        if env::var_os("RUST_BACKTRACE").is_some_and(|wanted| wanted != "0") {
            previous(info);
        }
    }));
}

fn on_panic(info: &PanicHookInfo<'_>) {
    let location = info.location().map(ToString::to_string);
    let description = Description::of_panic(info.payload(), location.as_deref());
    match enter(Scope::Unguarded) {
        Scope::Unguarded => return report_uncaught(&description),
        Scope::Guarded if cfg!(panic = "abort") => return report_uncaught(&description),
        Scope::Guarded => {}
        // Either the earlier panic was swallowed, or this one comes from a destructor and the
        // process is about to abort. No `catch` will report it.
        Scope::Unwinding(earlier) => report_uncaught(&earlier.description),
    }
    enter(Scope::Unwinding(Box::new(PanicDetails { location, description })));
}

/// Sets this thread's scope and returns the previous one. An exiting thread stays unguarded.
#[inline]
fn enter(scope: Scope) -> Scope {
    SCOPE.try_with(|current| current.replace(scope)).unwrap_or(Scope::Unguarded)
}

#[cold]
fn report_uncaught(description: &Description) {
    if let Some(report) = REPORT_UNCAUGHT.get() {
        report(description);
    }
}
