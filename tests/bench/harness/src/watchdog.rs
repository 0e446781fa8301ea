//! Ends the run when a server stops answering. A timeout on each read would add a system call to
//! what is being timed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(100);

static FED: AtomicBool = AtomicBool::new(false);

pub fn start() {
    std::thread::spawn(|| {
        loop {
            std::thread::sleep(PATIENCE);
            if !FED.swap(false, Ordering::Relaxed) {
                eprintln!("Error: no reply for {} s", PATIENCE.as_secs());
                std::process::exit(1);
            }
        }
    });
}

pub fn feed() {
    FED.store(true, Ordering::Relaxed);
}
