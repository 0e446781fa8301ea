//! Moves what version 0.1.0 stored to where it belongs today. No other code knows of its files.
//!
//! That version kept one approval in `approval.json`, and gave each Git worktree a state folder of
//! its own. Each step here first writes the new file and then renames the old one, and may be
//! repeated, so the next process finishes what a killed one began. A worktree's audit log stays
//! where it is, since two hash chains can't be joined.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::hooks::CommandsToApprove;
use crate::budget::LedgerFile;
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::Moment;
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::project::{self, Project};
use crate::settings::Settings;

const APPROVAL: &str = "approval.json";
const MAX_APPROVAL_BYTES: u64 = 4_096;
const LEDGER: &str = "budget.json";
const SPAWNS: &str = "spawns";
const LOCK_FILE: &str = "migration.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Call this before the ledger, the spawns or the approvals are used.
///
/// It fails only if a worktree's charges can't be counted, since spawns could then pass a ceiling.
/// Any other fault is a warning, and the next process tries that step again.
pub fn run(project: &Project, now: Moment) -> Result<(), CallError> {
    let own_folder = worktree_folder(project);
    let has_own = |name: &str| own_folder.as_ref().is_some_and(|it| it.join(name).exists());
    let approvals = approval_files(project, own_folder.as_deref());
    if approvals.is_empty() && !has_own(LEDGER) && !has_own(SPAWNS) {
        return Ok(());
    }
    let lock = fs::open_private_in(&project.state_dir, LOCK_FILE);
    let lock = lock.and_then(|file| fs::lock(&file, LOCK_TIMEOUT).map(|()| file));
    if let Some(folder) = &own_folder
        && has_own(LEDGER)
    {
        lock.as_ref().map_err(|error| unmoved(&folder.join(LEDGER), error))?;
        move_charges(folder, super::ledger(project), now)?;
    }
    let rest = lock.and_then(|_lock| {
        let spawns = own_folder.map_or(Ok(()), |folder| move_spawns(&folder, &project.state_dir));
        approvals.iter().try_for_each(|file| move_approval(file, project, now)).and(spawns)
    });
    if let Err(error) = rest {
        let folder = project.state_dir.text();
        tracing::warn!("what version 0.1.0 stored can't be moved to {folder}: {error}");
    }
    Ok(())
}

/// Whether [`run`] would leave `commands` approved, for a command that may change nothing.
pub fn would_approve(commands: &CommandsToApprove, project: &Project, settings: &Settings) -> bool {
    let files = approval_files(project, worktree_folder(project).as_deref());
    files.iter().any(|file| approved_root(file, commands, project, settings).is_some())
        && commands.removed_deny_rules(&project.state_dir).is_empty()
}

/// The state folder that this worktree had to itself, unless the user has named another.
fn worktree_folder(project: &Project) -> Option<PathBuf> {
    project.worktree.as_ref()?;
    let [own, shared] =
        [project.root.as_deref(), project.shared_root()].map(project::state_folder_name);
    let folder = project.state_dir.with_file_name(own);
    (project.state_dir.ends_with(shared) && folder.is_dir()).then_some(folder)
}

fn approval_files(project: &Project, own_folder: Option<&Path>) -> Vec<PathBuf> {
    let folders = [project.state_dir.as_path()].into_iter().chain(own_folder);
    folders.map(|folder| folder.join(APPROVAL)).filter(|file| file.exists()).collect()
}

/// This comes before the spawns move, as their records give the cost of runs that were cut off.
fn move_charges(folder: &Path, shared: LedgerFile<'_>, now: Moment) -> Result<(), CallError> {
    let own = LedgerFile { state_dir: folder, ..shared }.read(now)?;
    shared.update_blocking(now, |ledger| {
        ledger.absorb(own, now);
        Ok(())
    })?;
    let file = folder.join(LEDGER);
    retire(&file).map_err(|error| unmoved(&file, &error))
}

fn unmoved(ledger: &Path, cause: &io::Error) -> CallError {
    let hint = format!("The ledger {} can't join the shared one: {cause}.", ledger.text());
    CallError::new(ErrorKind::Internal, hint)
}

fn move_spawns(folder: &Path, state_dir: &Path) -> io::Result<()> {
    let (from, to) = (folder.join(SPAWNS), state_dir.join(SPAWNS));
    if !from.exists() {
        return Ok(());
    }
    let names = from.read_dir()?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    // The records go first, since an output without its record is removed as a leftover.
    names.sort_by_key(|name| name.extension().is_none_or(|extension| extension != "json"));
    fs::create_private_folder(&to)?;
    for name in names {
        fs::rename(&from.join(&name), &to.join(&name))?;
    }
    std::fs::remove_dir(from)
}

/// The file has only a hash, so it can be converted only while the commands are the ones that were
/// approved. Until then it stays, unless the user approves others in the checkout that it is from.
fn move_approval(file: &Path, project: &Project, now: Moment) -> io::Result<()> {
    let settings = Settings::load(project, now);
    // Whoever needs the commands reports why they can't be read.
    let Ok(commands) = CommandsToApprove::gather(project, &settings) else { return Ok(()) };
    if !settings.errors.is_empty() {
        return Ok(());
    }
    if let Some(root) = approved_root(file, &commands, project, &settings) {
        let is_for_all_checkouts = Some(root) == project.shared_root();
        commands.import_approval(&project.state_dir, is_for_all_checkouts)?;
        return retire(file);
    }
    let is_own = project.worktree.is_none() || file.parent() != Some(&project.state_dir);
    if is_own && commands.is_approved(&project.state_dir) { retire(file) } else { Ok(()) }
}

/// The root, this checkout's or the main one's, for which `file` approves `commands`.
fn approved_root<'a>(
    file: &Path,
    commands: &CommandsToApprove,
    project: &'a Project,
    settings: &Settings,
) -> Option<&'a Path> {
    let bytes = fs::read_optional(file, MAX_APPROVAL_BYTES).ok()??;
    let stored = serde_json::from_slice::<Value>(&bytes).ok().filter(|stored| stored["v"] == 1)?;
    let spawn = settings.written_over(spawn_defaults(), "skillgate.spawn");
    project.roots().find(|root| stored["sha256"] == commands.hash_with(root, &spawn))
}

/// That version's defaults for `skillgate.spawn`, which its hash covered.
fn spawn_defaults() -> Value {
    json!({
        "runners": {
            "claude": {
                "command": [
                    "claude", "-p", "--output-format", "json", "--max-budget-usd", "{max_usd}",
                    "--strict-mcp-config",
                ],
                "output": "claude-json",
                "env": ["PATH", "HOME", "ANTHROPIC_API_KEY"],
            },
            "codex": {
                "command": ["codex", "exec", "--json", "-"],
                "output": "codex-jsonl",
                "env": ["PATH", "HOME", "CODEX_API_KEY", "OPENAI_API_KEY"],
            },
            "gemini": {
                "command": ["gemini", "--output-format", "json"],
                "output": "gemini-json",
                "env": ["PATH", "HOME", "GEMINI_API_KEY"],
            },
        },
        "budget": {
            "per_spawn_usd": 0.5, "per_plan_usd": 2.0, "per_project_usd": 10.0,
            "window_seconds": 300, "max_rounds": 5,
        },
        "breaker": {"failures": 5, "window_seconds": 30, "cooldown_seconds": 60},
        "hook_env": [],
        "reply_within_seconds": 50,
        "max_concurrent": 4,
    })
}

/// Keeps `file` under a name that nothing reads. Another process may have done so already.
fn retire(file: &Path) -> io::Result<()> {
    match fs::rename(file, &file.with_extension("json.migrated")) {
        Err(error) if fs::is_absent(&error) => Ok(()),
        result => result,
    }
}
