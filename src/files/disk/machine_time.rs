//! The two clocks of a machine.

use std::sync::LazyLock;

use crate::Timestamp;

/// What a machine's clocks show at one moment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MachineTime {
    /// The date and time. Anybody can set this clock, so it can step either way.
    pub wall: Timestamp,
    /// The seconds since the machine started. This clock never steps.
    pub uptime_seconds: f64,
    /// Names the start that the uptime counts from.
    pub boot_id: u64,
}

impl MachineTime {
    /// What this machine's clocks show.
    pub fn now() -> Self {
        static BOOT_ID: LazyLock<u64> = LazyLock::new(boot_id);
        Self { wall: Timestamp::now(), uptime_seconds: uptime_seconds(), boot_id: *BOOT_ID }
    }
}

/// The standard library's `Instant` cannot be compared between processes, and on Linux it stops
/// while the machine sleeps.
#[allow(unsafe_code)]
fn uptime_seconds() -> f64 {
    #[cfg(target_os = "linux")]
    const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::clock_gettime(CLOCK, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// Where the system does not name its start, each process counts as a new one.
fn boot_id() -> u64 {
    let Ok(mut name) = std::fs::read("/proc/sys/kernel/random/boot_id") else {
        return uuid::Uuid::new_v4().as_u64_pair().1;
    };
    // A container can be given an uptime of its own.
    name.extend(std::fs::read("/proc/self/timens_offsets").unwrap_or_default());
    xxhash_rust::xxh3::xxh3_64(&name)
}
