//! What Linux's `/proc` says about the machine and a server.

use std::fs;

use anyhow::{Context, Result};

use crate::server::Server;

pub struct Memory {
    pub resident_mib: f64,
    pub peak_mib: f64,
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

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}
