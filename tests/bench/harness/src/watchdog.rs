//! Ends the run when a server stops answering. A timeout on each read would add a system call to
//! what is being timed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(100);

static GOT_REPLY: AtomicBool = AtomicBool::new(false);

pub fn start() {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(TIMEOUT);
            if !GOT_REPLY.swap(false, Ordering::Relaxed) {
                eprintln!("Error: no reply for {} s", TIMEOUT.as_secs());
                std::process::exit(1);
            }
        }
    });
}

pub fn record_reply() {
    GOT_REPLY.store(true, Ordering::Relaxed);
}
