//! Fails or crashes one chosen step that our programs take on the disk, with no switch in them.
//!
//! A seccomp filter hands each such system call to the test before the kernel carries it out. The
//! filter is inherited, so one count runs through a script's clients, keepers and all their threads.
#![expect(unsafe_code, reason = "seccomp has no safe interface")]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::mpsc;
use std::{mem, thread};

use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter, sock_fprog};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use crate::support::{DEADLINE, Finish, Home, Process, Ran};

/// Which argument of a call says what it acts on.
#[derive(Clone, Copy)]
enum Object {
    Descriptor(usize),
    Path(usize),
}

const CALLS: &[(c_long, &str, Object)] = &[
    (libc::SYS_openat, "open", Object::Path(1)),
    (libc::SYS_write, "write", Object::Descriptor(0)),
    (libc::SYS_pwrite64, "write", Object::Descriptor(0)),
    (libc::SYS_splice, "write", Object::Descriptor(2)),
    (libc::SYS_ftruncate, "truncate", Object::Descriptor(0)),
    (libc::SYS_fsync, "sync", Object::Descriptor(0)),
    (libc::SYS_fdatasync, "sync", Object::Descriptor(0)),
    (libc::SYS_mkdirat, "mkdir", Object::Path(1)),
    (libc::SYS_renameat, "rename", Object::Path(3)),
    (libc::SYS_renameat2, "rename", Object::Path(3)),
    (libc::SYS_symlinkat, "link", Object::Path(2)),
    (libc::SYS_unlinkat, "remove", Object::Descriptor(0)),
    (libc::SYS_fchmodat, "chmod", Object::Path(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, "open", Object::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, "mkdir", Object::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, "rename", Object::Path(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, "link", Object::Path(1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, "remove", Object::Path(0)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, "chmod", Object::Path(0)),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    /// The step fails with `EIO`.
    Fail,
    /// So does each later one, until the script has ended.
    KeepFailing,
    /// The process is killed just before the step.
    Crash,
}

/// The step that a fault struck.
#[derive(Debug)]
#[expect(dead_code, reason = "most of it is for the message of a failure")]
pub(super) struct Step {
    pub by_keeper: bool,
    call: &'static str,
    path: PathBuf,
}

/// Runs a bash script, and returns once all that it started has ended too.
///
/// Steps are counted from when the script makes the file `armed`. While it has a file `doomed`,
/// keepers die at their first step. No step is given back if there were too few.
pub(super) fn sabotage(home: &Home, script: &str, fault: Fault, at: usize) -> (Ran, Option<Step>) {
    let (installed, listener) = mpsc::channel();
    thread::scope(|scope| {
        let script = scope.spawn(move || {
            installed.send(filter_this_thread().unwrap()).unwrap();
            home.program("bash").args(["-c", script]).env("EXEUNT_LOG", "off").finish()
        });
        let listener = listener.recv().unwrap();
        let (mut struck, mut count) = (None, 0);
        while let Some(call) = next_call(&listener) {
            let mut fails = false;
            if let Some(step) = step_of(home, &call).filter(|_| home.dir().join("armed").exists()) {
                let is_doomed = step.by_keeper && home.dir().join("doomed").exists();
                let is_chosen = !is_doomed && count == at;
                if is_doomed || is_chosen && fault == Fault::Crash {
                    Process::of(call.pid).signal(Signal::KILL);
                }
                let lasts = fault == Fault::KeepFailing && !script.is_finished();
                fails = is_doomed || is_chosen || struck.is_some() && lasts;
                count += usize::from(!is_doomed);
                struck = struck.or(is_chosen.then_some(step));
            }
            answer(&listener, &call, fails);
        }
        (script.join().unwrap(), struck)
    })
}

/// `None` for another program's call, and for one that does not act on the state directory.
fn step_of(home: &Home, call: &seccomp_notif) -> Option<Step> {
    let (pid, args) = (call.pid, call.data.args);
    let by_keeper = match fs::read_link(format!("/proc/{pid}/exe")).ok()?.file_name()?.to_str()? {
        "exeunt-keeper" => true,
        "exeunt" => false,
        _ => return None,
    };
    let &(_, name, object) = CALLS.iter().find(|it| it.0 == c_long::from(call.data.nr))?;
    let path = match object {
        Object::Descriptor(at) => {
            fs::read_link(format!("/proc/{pid}/fd/{}", args[at] as i32)).ok()?
        }
        Object::Path(at) if name == "open" && args[at + 1] as i32 & libc::O_CREAT == 0 => {
            return None;
        }
        Object::Path(at) => {
            let mut text = [0; 512];
            File::open(format!("/proc/{pid}/mem")).ok()?.read_at(&mut text, args[at]).ok()?;
            let path = std::ffi::CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
            // A keeper reaches its worker's files through a descriptor of the state directory.
            match path.strip_prefix("/proc/self/fd/").and_then(|it| it.split_once("/workers/")) {
                Some((_, file)) => home.state().join("workers").join(file),
                None => path.into(),
            }
        }
    };
    Some(Step { by_keeper, call: name, path: path.strip_prefix(home.state()).ok()?.to_owned() })
}

fn filter_this_thread() -> io::Result<OwnedFd> {
    let op =
        |code: u32, jt: usize, k: u32| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut program = vec![op(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (at, &(number, ..)) in CALLS.iter().enumerate() {
        program.push(op(libc::BPF_JMP | libc::BPF_JEQ, CALLS.len() - at, number as u32));
    }
    program.push(op(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    program.push(op(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
    let program = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };

    rustix::thread::set_no_new_privs(true)?;
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: The kernel only reads the program, which outlives the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: It is a new descriptor, which nothing else owns.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
    }
}

/// `None` once nothing runs under the filter.
fn next_call(listener: &OwnedFd) -> Option<seccomp_notif> {
    let patience = Timespec::try_from(DEADLINE).unwrap();
    loop {
        let mut polled = [PollFd::new(listener, PollFlags::IN)];
        let ready = rustix::io::retry_on_intr(|| poll(&mut polled, Some(&patience))).unwrap();
        assert_ne!(ready, 0, "something of the script's hangs, or was left running");
        if !polled[0].revents().contains(PollFlags::IN) {
            return None;
        }
        // SAFETY: It is all integers, and the kernel requires them to be zero.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        let receive = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: This request writes one `seccomp_notif`. It fails if the caller has just died.
        if unsafe { libc::ioctl(listener.as_raw_fd(), receive, &raw mut call) } == 0 {
            return Some(call);
        }
    }
}

fn answer(listener: &OwnedFd, call: &seccomp_notif, fails: bool) {
    let (error, flags) = match fails {
        true => (-libc::EIO, 0),
        false => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let answer = seccomp_notif_resp { id: call.id, val: 0, error, flags };
    // SAFETY: This request reads one `seccomp_notif_resp`. It fails only if the caller has gone.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
}
