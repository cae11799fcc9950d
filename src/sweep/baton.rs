//! How a scenario's process waits for its next turn. It asks on stdout, and its parent answers on stdin.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::policy::Location;

/// Where a call stands in a run: its sample's number, counting repeated samples again, and its place in that sample.
pub type Place = [usize; 2];

pub const WANTS: &str = "wants the call ";

/// The turns that the parent has allowed and that are not yet taken; `None` once it has hung up.
static ALLOWED: Mutex<Option<usize>> = Mutex::new(Some(0));
static HAS_CHANGED: Condvar = Condvar::new();

/// Returns when stdin closes.
pub fn listen() {
    let change = |change: fn(Option<usize>) -> Option<usize>| {
        let mut allowed = ALLOWED.lock().unwrap_or_else(PoisonError::into_inner);
        *allowed = change(*allowed);
        HAS_CHANGED.notify_all();
    };
    for _ in std::io::stdin().lines().map_while(Result::ok) {
        change(|allowed| Some(allowed? + 1));
    }
    change(|_| None);
}

/// Returns whether the turn may begin. Meanwhile a Python policy is frozen, since its idle threads would spin.
pub fn wait(place: Place, policy: Location) -> bool {
    use std::io::Write;
    set_frozen(policy, true);
    let _ = writeln!(std::io::stdout(), "{WANTS}{}", serde_json::json!(place));
    let allowed = ALLOWED.lock().unwrap_or_else(PoisonError::into_inner);
    let mut allowed = HAS_CHANGED
        .wait_while(allowed, |allowed| *allowed == Some(0))
        .unwrap_or_else(PoisonError::into_inner);
    *allowed = allowed.map(|turns| turns - 1);
    set_frozen(policy, false);
    allowed.is_some()
}

#[cfg(unix)]
fn set_frozen(policy: Location, is_frozen: bool) {
    use nix::sys::signal::{Signal, kill};
    if let Location::Child(pid) = policy {
        // A worker that has died is noticed in its next call.
        let _ = kill(
            nix::unistd::Pid::from_raw(pid as i32),
            if is_frozen { Signal::SIGSTOP } else { Signal::SIGCONT },
        );
    }
}

#[cfg(not(unix))]
fn set_frozen(_: Location, _: bool) {}
