//! Zed.

use super::Host;

pub(super) static HOST: Host = Host {
    name: "zed",
    title: "Zed",
    markers: &[".zed/"],
    next_step: "open the project in Zed and trust it, or Zed ignores the entry",
    file: ".zed/settings.json",
    section: &["context_servers"],
    ..Host::PLAIN
};
