//! What the common names of the standard library and of tokio return.

use super::{Call, Chance};

/// Types that hold values, and never wait for the handles among them.
pub(crate) const COLLECTIONS: &[&str] =
    &["BTreeMap", "FuturesOrdered", "FuturesUnordered", "HashMap", "JoinSet", "Vec", "VecDeque"];

/// Types through which a method of the type inside is usually reached.
pub(crate) const WRAPPERS: &[&str] =
    &["Arc", "Box", "Mutex", "MutexGuard", "Option", "Pin", "Rc", "RefCell", "RwLock"];

/// Methods that return no error, unless they are awaited.
const INFALLIBLE: &str = "as_deref as_deref_mut as_mut as_ref as_slice as_str borrow \
    borrow_and_update borrow_mut by_ref clone cloned contains contains_key copied count deref \
    drain enter entered entry fetch_add fetch_and fetch_max fetch_min fetch_or fetch_sub filter \
    find first get get_mut get_or_init get_or_insert get_or_insert_with insert into into_iter \
    is_empty is_none is_some iter iter_mut keys last len next next_back next_if nth or_default \
    or_insert or_insert_with peek pop pop_back pop_first pop_front pop_last remove remove_entry \
    replace send_if_modified send_replace shift_remove splice split_off split_to subscribe swap \
    swap_remove take to_owned to_string to_vec upgrade values values_mut";

/// Methods that take no argument and only wait: for a lock, a time, or the next item or the end.
const WAITS: &str = "cancelled closed lock lock_owned next notified read recv tick write";

/// Methods that return a `Result`, by their number of arguments.
const FALLIBLE: [&str; 2] = [
    "commit flush join kill parse recv rollback start_kill sync_all sync_data try_init try_into \
     try_recv try_wait unlock wait",
    "blocking_send read_exact read_line read_to_end read_to_string recv_timeout seek send set_len \
     set_nodelay set_nonblocking shutdown start_send try_send unbounded_send write write_all",
];

/// Modules and types whose functions return no error.
const INFALLIBLE_OWNERS: &str = "Arc Box Instant ManuallyDrop Rc Vec Weak hint mem ptr";

const INFALLIBLE_FUNCTIONS: &str = "Some black_box clone default from from_raw from_raw_fd \
    from_raw_parts sleep sleep_until yield_now";

const FALLIBLE_OWNERS: &str = "File TcpListener TcpStream UdpSocket UnixListener UnixStream fs";

const FALLIBLE_FUNCTIONS: &str =
    "catch_unwind set_current_dir timeout timeout_at try_from try_init";

fn listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

/// Whether the module at this path cannot be the project's own.
pub(super) fn is_foreign(module: &str) -> bool {
    listed("alloc core libc nix rustix std tokio", module.split("::").next().unwrap_or(module))
}

pub(super) fn method(call: &Call) -> Option<Chance> {
    let infallible = match call.awaited {
        true => call.arguments == 0 && listed(WAITS, &call.name),
        false => listed(INFALLIBLE, &call.name),
    };
    let fallible = FALLIBLE.get(call.arguments).is_some_and(|names| listed(names, &call.name));
    chance(infallible, fallible)
}

/// `owner` is the path of the function's module or type.
pub(super) fn function(owner: &str, call: &Call) -> Option<Chance> {
    let owner = owner.rsplit("::").next().unwrap_or(owner);
    chance(
        listed(INFALLIBLE_OWNERS, owner) || listed(INFALLIBLE_FUNCTIONS, &call.name),
        listed(FALLIBLE_OWNERS, owner) || listed(FALLIBLE_FUNCTIONS, &call.name),
    )
}

fn chance(infallible: bool, fallible: bool) -> Option<Chance> {
    if infallible { Some(Chance::None) } else { fallible.then_some(Chance::Certain) }
}
