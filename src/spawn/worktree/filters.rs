//! Keeping files that have a Git filter, such as one that encrypts, from being committed wrongly.
//!
//! skillgate runs no filter, so the worktree has such a file as it is stored. Two things can go wrong
//! with it: new text is committed without the filter, or the stored bytes go through it again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::git::{self, CommittedFile, Git, Name, Worktree};

/// The filter of each file that has one.
type Filters = BTreeMap<Name, String>;

/// What may be done with the changed files that have a filter.
#[derive(Default)]
pub struct FilteredChanges {
    /// These have bytes that were stored already, as after a move, and can be committed as they are.
    pub stored: BTreeSet<Name>,
    pub held_back: BTreeSet<Name>,
}

/// The files with a filter in the commit at which the agent started.
struct StoredFiles {
    blobs: BTreeMap<Name, String>,
    filters_and_blobs: BTreeSet<(String, String)>,
}

impl StoredFiles {
    async fn at(start: &str, worktree: &Worktree) -> io::Result<Self> {
        let listing = worktree.git.run(&["ls-tree", "-r", "-z", start]).await?;
        let mut blobs = BTreeMap::new();
        for (fields, name) in git::entries(&listing).map(git::split_entry) {
            blobs.insert(name.to_vec(), fields.last().copied().unwrap_or_default().to_owned());
        }
        let mut filters_and_blobs = BTreeSet::new();
        for (name, filter) in filters_in_commit(worktree, start, blobs.keys()).await? {
            filters_and_blobs.extend(blobs.get(&name).map(|blob| (filter, blob.clone())));
        }
        Ok(Self { blobs, filters_and_blobs })
    }

    /// Whether `blob` was there under `name` or under `filter`, and so has nothing new.
    fn has(&self, name: &[u8], filter: &str, blob: &str) -> bool {
        self.blobs.get(name).is_some_and(|stored| stored == blob) || self.is_output(filter, blob)
    }

    fn is_output(&self, filter: &str, blob: &str) -> bool {
        self.filters_and_blobs.contains(&(filter.to_owned(), blob.to_owned()))
    }
}

/// The tracked files that have a filter.
pub async fn in_index(git: &Git) -> io::Result<Filters> {
    check_attribute(git, &[], git::entries(&git.run(&["ls-files", "-z"]).await?)).await
}

/// Has Git pass over the unchanged files that have a filter, so that the agent's own `git add`
/// doesn't filter their stored bytes. Returns the filters that are in use.
pub async fn hide_stored_files(worktree: &Worktree) -> io::Result<BTreeSet<String>> {
    let git = &worktree.git;
    let mut filters = in_index(git).await?;
    let used = filters.values().cloned().collect();
    if !filters.is_empty() {
        for changed in git::entries(&git.run(&["ls-files", "-z", "--modified"]).await?) {
            filters.remove(changed);
        }
        // A sparse checkout sets and clears the stronger of the two marks itself.
        let mark = if git.may_be_sparse { "--assume-unchanged" } else { "--skip-worktree" };
        git.update_index(&[mark], filters.keys()).await?;
    }
    Ok(used)
}

/// Has Git look again at the files that [`hide_stored_files`], or the agent, has hidden from it.
pub async fn reveal_files(worktree: &Worktree, start: &str) -> io::Result<()> {
    let git = &worktree.git;
    let listing = git.run(&["ls-files", "-z", "-v"]).await?;
    let (mut assumed, mut skipped, mut missing) = (Vec::new(), Vec::new(), Vec::new());
    for entry in git::entries(&listing) {
        let [tag, b' ', name @ ..] = entry else { continue };
        if tag.is_ascii_lowercase() {
            assumed.push(name);
        }
        if tag.eq_ignore_ascii_case(&b'S') {
            if worktree.path_of(name).symlink_metadata().is_ok() {
                skipped.push(name.to_vec());
            } else if !git.may_be_sparse {
                missing.push(name.to_vec());
            }
        }
    }
    // Any other missing file was left out on purpose, and isn't to be deleted.
    skipped.extend(filters_of(worktree, start, &missing).await?.into_keys());
    git.update_index(&["--no-assume-unchanged"], assumed).await?;
    git.update_index(&["--no-skip-worktree"], skipped).await
}

/// Settings that make the agent's own Git fail where a filter is missing or fails. By default it
/// would go on with the plain text. They are quoted for `GIT_CONFIG_PARAMETERS`.
pub fn settings_for_agent(git: &Git, used: BTreeSet<String>) -> Vec<String> {
    let mut filters = used;
    for key in &git.filter_keys {
        let name = key.strip_prefix("filter.").and_then(|rest| rest.rsplit_once('.'));
        filters.extend(name.map(|(name, _)| name.to_owned()));
    }
    let mut settings = Vec::new();
    for filter in filters {
        let has = |part: &str| git.filter_keys.contains(&format!("filter.{filter}.{part}"));
        if has("smudge") && !has("clean") && !has("process") {
            continue;
        }
        let quoted = filter.replace('\'', r"'\''");
        settings.push(format!("'filter.{quoted}.required'='true'"));
        // A required filter needs a command for each direction.
        if !has("smudge") && !has("process") {
            settings.push(format!("'filter.{quoted}.smudge'='cat'"));
        }
    }
    settings
}

/// Sorts out which of the `written` and `deleted` files have a filter.
pub async fn sort_changes(
    worktree: &Worktree,
    start: &str,
    written: &[Name],
    deleted: &[Name],
) -> io::Result<FilteredChanges> {
    let mut changes = FilteredChanges::default();
    let filters = filters_of(worktree, start, &[written, deleted].concat()).await?;
    if filters.is_empty() {
        return Ok(changes);
    }
    let stored = StoredFiles::at(start, worktree).await?;
    let blobs = blobs_on_disk(worktree, filters.keys()).await?;
    for name in written.iter().filter(|name| !worktree.path_of(name).is_symlink()) {
        let Some(filter) = filters.get(name) else { continue };
        if blobs.get(name).is_some_and(|blob| stored.has(name, filter, blob)) {
            changes.stored.insert(name.clone());
        } else {
            changes.held_back.insert(name.clone());
        }
    }
    // A checkout removes a file before it runs the filter, so one that failed looks like a deletion.
    let moved: BTreeSet<_> = changes.stored.iter().filter_map(|name| blobs.get(name)).collect();
    for name in deleted.iter().filter(|name| filters.contains_key(*name)) {
        if stored.blobs.get(name).is_some_and(|blob| !moved.contains(blob)) {
            changes.held_back.insert(name.clone());
        }
    }
    Ok(changes)
}

/// Those of the agent's committed `files` that didn't go through their filter just once.
pub async fn wrongly_committed<'a>(
    worktree: &Worktree,
    start: &str,
    files: &'a [CommittedFile],
) -> io::Result<Vec<&'a CommittedFile>> {
    let mut files: Vec<_> = files.iter().filter(|file| !file.is_link).collect();
    let names: Vec<Name> = files.iter().map(|file| file.name.clone()).collect();
    let filters = filters_of(worktree, start, &names).await?;
    if filters.is_empty() {
        return Ok(Vec::new());
    }
    files.retain(|file| filters.contains_key(&file.name));
    let stored = StoredFiles::at(start, worktree).await?;
    let blobs = blobs_on_disk(worktree, filters.keys()).await?;
    let mut wrong = Vec::new();
    for files in files.chunk_by(|one, other| one.commit == other.commit) {
        let names = files.iter().map(|file| &file.name);
        let filters_then = filters_in_commit(worktree, &files[0].commit, names).await?;
        for &file in files {
            let (filter, on_disk) = (&filters[&file.name], blobs.get(&file.name));
            let is_plain = !filters_then.contains_key(&file.name) || on_disk == Some(&file.blob);
            let is_filtered_twice = on_disk.is_some_and(|blob| stored.is_output(filter, blob));
            if (is_plain || is_filtered_twice) && !stored.has(&file.name, filter, &file.blob) {
                wrong.push(file);
            }
        }
    }
    Ok(wrong)
}

/// The filters of `names`, by the attributes as they were and as they are: the agent may have added
/// or removed some. A filter counts even if it isn't configured, as in a clone that has no key yet.
pub async fn filters_of(worktree: &Worktree, start: &str, names: &[Name]) -> io::Result<Filters> {
    if names.is_empty() {
        return Ok(Filters::new());
    }
    let mut filters = Filters::new();
    let mut commits = vec![worktree.record.base.clone(), start.to_owned()];
    commits.extend(worktree.git.resolve("HEAD").await?);
    commits.dedup();
    for commit in commits {
        filters.extend(filters_in_commit(worktree, &commit, names).await?);
    }
    filters.extend(check_attribute(&worktree.git, &[], names).await?);
    Ok(filters)
}

async fn filters_in_commit(
    worktree: &Worktree,
    commit: &str,
    names: impl IntoIterator<Item = &Name>,
) -> io::Result<Filters> {
    let git = worktree.git.with_index(worktree.git_folder.join("skillgate-index"));
    git.run(&["read-tree", commit]).await?;
    check_attribute(&git, &["--cached"], names).await
}

async fn check_attribute(
    git: &Git,
    options: &[&str],
    names: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> io::Result<Filters> {
    let arguments = [&["check-attr"], options, &["--stdin", "-z", "filter"]].concat();
    let output = git.run_with_input(&arguments, git::to_entries(names)).await?;
    let fields: Vec<&[u8]> = output.split(|byte| *byte == 0).collect();
    let mut filters = Filters::new();
    for name_attribute_value in fields.chunks_exact(3) {
        let value = git::file_name(name_attribute_value[2]);
        if !matches!(value.as_str(), "unspecified" | "unset" | "set" | "") {
            filters.insert(name_attribute_value[0].to_vec(), value);
        }
    }
    Ok(filters)
}

/// The ids that those of `names` that are files would get without their filter. No object is written.
async fn blobs_on_disk(
    worktree: &Worktree,
    names: impl Iterator<Item = &Name>,
) -> io::Result<BTreeMap<Name, String>> {
    let names: Vec<_> = names.filter(|name| worktree.path_of(name).is_file()).cloned().collect();
    let mut input = Vec::new();
    for name in &names {
        // This command takes a name on each line, in quotes and with octal escapes.
        input.push(b'"');
        input.extend(name.iter().flat_map(|byte| format!("\\{byte:03o}").into_bytes()));
        input.extend(b"\"\n");
    }
    let output = worktree.git.run_with_input(&["hash-object", "--stdin-paths"], input).await?;
    let output = String::from_utf8_lossy(&output);
    Ok(names.into_iter().zip(output.lines().map(str::to_owned)).collect())
}

// Git counts whole seconds, and so reads a file again if it is from the same second as the index.
// For a file with a filter that goes wrong: the agent's Git filters the stored bytes, and
// skillgate's Git, which runs no filter, compares plain text with what is stored. So the functions
// below let Git tell from a file's time that it is unchanged.

/// A step that shows in a file's time on every file system.
const STEP: Duration = Duration::from_secs(2);
/// How far the clock that files get their time from may be behind the system's.
const CLOCK_LAG: Duration = Duration::from_millis(50);

/// Makes the files with a filter older than the index, in a worktree that was just checked out.
pub async fn backdate_stored_files(worktree: &Worktree) -> io::Result<()> {
    let filtered = in_index(&worktree.git).await?;
    if filtered.is_empty() {
        return Ok(());
    }
    for path in filtered.keys().map(|name| worktree.path_of(name)) {
        if let Some(time) = modified(&path) {
            set_modified(&path, time.checked_sub(STEP).unwrap_or(time));
        }
    }
    worktree.git.run(&["update-index", "-q", "--refresh"]).await.map(drop)
}

/// Has Git trust the index for the files that were last written before it, if only by a part of a
/// second. Call it before anything writes the index, which would mark them as changed for good.
pub async fn trust_index(worktree: &Worktree) -> io::Result<()> {
    let index = worktree.git_folder.join("index");
    let Some(written) = modified(&index) else { return Ok(()) };
    let second = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let time_in_doubt = |name: &[u8]| {
        modified(&worktree.path_of(name)).filter(|time| second(*time) == second(written))
    };
    if in_index(&worktree.git).await?.keys().all(|name| time_in_doubt(name).is_none()) {
        return Ok(());
    }
    // A file that was written after the index gets a time that Git can't take for the old one.
    for name in git::entries(&worktree.git.run(&["ls-files", "-z"]).await?) {
        if time_in_doubt(name).is_some_and(|time| time >= written)
            && !set_modified(&worktree.path_of(name), written + STEP)
        {
            return Ok(());
        }
    }
    let next_second = UNIX_EPOCH + Duration::from_secs(second(written) + 1) + CLOCK_LAG;
    let has_come = || (SystemTime::now() >= next_second).then_some(());
    if worktree.git.context.retry_for(STEP, has_come).await.is_some() {
        set_modified(&index, next_second);
    }
    Ok(())
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// Returns whether it worked. Anything but an ordinary file is left alone.
fn set_modified(path: &Path, time: SystemTime) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        && File::options().write(true).open(path).and_then(|file| file.set_modified(time)).is_ok()
}
