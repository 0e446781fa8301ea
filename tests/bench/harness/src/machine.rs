//! What Linux's `/proc` says about the machine and a server.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};

use crate::server::Server;

pub struct Memory {
    pub resident_mib: f64,
    pub peak_mib: f64,
}

/// Measures the share of one core that a process uses.
pub struct CpuTimer {
    process_id: u32,
    started_at: Instant,
    seconds_at_start: f64,
}

impl CpuTimer {
    pub fn start(process_id: u32) -> Result<Self> {
        let seconds_at_start = cpu_seconds(process_id)?;
        Ok(Self { process_id, started_at: Instant::now(), seconds_at_start })
    }

    pub fn percent(&self) -> Result<f64> {
        let used = cpu_seconds(self.process_id)? - self.seconds_at_start;
        Ok(100.0 * used / self.started_at.elapsed().as_secs_f64())
    }
}

pub fn describe() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").context("the benchmark needs Linux")?;
    let model = field(&processors, "model name").unwrap_or(std::env::consts::ARCH);
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{model}, {} cores, Linux {}", std::thread::available_parallelism()?, kernel.trim()))
}

pub fn memory(server: &Server) -> Result<Memory> {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process_id()))?;
    let mebibytes = |name| -> Result<f64> {
        let value =
            field(&status, name).with_context(|| format!("no {name}: the server has exited"))?;
        Ok(value.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
    };
    Ok(Memory { resident_mib: mebibytes("VmRSS")?, peak_mib: mebibytes("VmHWM")? })
}

/// A process that has exited doesn't count, even if its parent hasn't waited for it yet.
pub fn is_running(process_id: u32) -> bool {
    match fs::read_to_string(format!("/proc/{process_id}/status")) {
        Ok(status) => field(&status, "State").is_some_and(|state| !state.starts_with(['Z', 'X'])),
        Err(_) => false,
    }
}

/// The time that a process has run, in user mode and in the kernel.
fn cpu_seconds(process_id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("a process's stat has no name")?;
    // `utime` and `stime` are the 12th and 13th fields after the name.
    let times = after_name.split_whitespace().skip(11).take(2);
    let ticks: f64 = times.map(str::parse::<f64>).sum::<Result<_, _>>()?;
    Ok(ticks / f64::from(u32::try_from(rustix::param::clock_ticks_per_second())?))
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
