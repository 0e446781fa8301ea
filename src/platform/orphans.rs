//! Ending the descendants that left their process group, as a daemon does.
//!
//! On Linux this process adopts them while it has children of its own. An orphan doesn't tell
//! which child it came from, so they are all ended when the last child is. Other systems have no
//! such adoption, and there the group is all that is ended.

use std::cell::RefCell;

use rustix::process::{Pid, Signal, WaitOptions};

thread_local! {
    /// How many [`Custody`] values live, and the children that were there before the first.
    static STATE: RefCell<(usize, Vec<Pid>)> = const { RefCell::new((0, Vec::new())) };
}

/// Held for as long as one child's descendants are our responsibility.
pub struct Custody(());

impl Custody {
    pub fn begin() -> Self {
        STATE.with_borrow_mut(|(holders, inherited)| {
            if *holders == 0 {
                // A shell can leave us children of its own, as in `skillgate > >(tee log)`.
                *inherited = children();
                adopt(Some(rustix::process::getpid()));
            }
            *holders += 1;
        });
        Self(())
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        STATE.with_borrow_mut(|(holders, inherited)| {
            *holders -= 1;
            if *holders == 0 {
                end_children_except(inherited);
                adopt(None);
            }
        });
    }
}

fn end_children_except(inherited: &[Pid]) {
    let own_group = rustix::process::getpgrp();
    let is_ours = |pid: &Pid| {
        !inherited.contains(pid) && rustix::process::getpgid(Some(*pid)) != Ok(own_group)
    };
    // Each round hands us the next generation.
    for _ in 0..16 {
        let kill = |pid: &Pid| rustix::process::kill_process(*pid, Signal::KILL).is_ok();
        let killed: Vec<Pid> = children().into_iter().filter(is_ours).filter(kill).collect();
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            let _ = rustix::process::waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

#[cfg(target_os = "linux")]
fn adopt(adopter: Option<Pid>) {
    let _ = rustix::process::set_child_subreaper(adopter);
}

#[cfg(not(target_os = "linux"))]
fn adopt(_adopter: Option<Pid>) {}

/// The children of this process, where `/proc` tells.
fn children() -> Vec<Pid> {
    use rustix::process::{WaitId, WaitIdOptions as Options, waitid};
    if waitid(WaitId::All, Options::EXITED | Options::NOHANG | Options::NOWAIT).is_err() {
        return Vec::new();
    }
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The state and the parent follow the program's name, which is in parentheses.
        let parent =
            stat.rsplit(|byte| *byte == b')').next()?.split(|byte| *byte == b' ').nth(2)?;
        (parent == own.as_bytes()).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
