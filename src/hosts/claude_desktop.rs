//! Claude Desktop, which has no file in a project.

use super::Host;
use super::entry::FileKind;

pub(super) static HOST: Host = Host {
    name: "claude-desktop",
    title: "Claude Desktop",
    next_step: "paste the entry above, and restart Claude Desktop",
    file: "claude_desktop_config.json",
    file_kind: FileKind::Personal,
    ..Host::PLAIN
};
