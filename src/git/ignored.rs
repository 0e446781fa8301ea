//! Which files Git ignores: those that a rule matches, unless they are tracked.
//!
//! The rules are matched here, so that opening a skill starts no program. Git is asked for its
//! configuration, and for the tracked files once a rule has matched. Its answers are kept until the
//! files behind them change.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::sparse::{self, Sparse};
use super::{Checkout, run};
use crate::document::{self, ignore::Patterns};
use crate::error::Diagnostic;
use crate::platform::clock::Moment;
use crate::platform::env::{self, Environment};
use crate::platform::fs;
use crate::platform::path::PathExt;
use crate::platform::stamp::FileStamps;

const MAX_RULES_BYTES: u64 = 1 << 20;

/// The files that Git tracks in a folder, or why it didn't tell them.
type Tracked = Result<BTreeSet<PathBuf>, String>;

/// The content of a file of rules, if there is such a file.
type ListBytes = Result<Option<Vec<u8>>, Diagnostic>;

/// What earlier questions found out.
#[derive(Default)]
pub struct IgnoreCache {
    /// By the top of a checkout.
    configs: Cache<PathBuf, Config>,
    /// By the file of rules, and by whether case is ignored.
    patterns: Cache<(PathBuf, bool), Patterns>,
    /// By an entry of a checkout's top.
    tracked: Cache<PathBuf, Tracked>,
    /// The `.gitignore` files that a sparse checkout leaves out, by its top.
    left_out_lists: Cache<PathBuf, Result<BTreeSet<PathBuf>, Diagnostic>>,
    /// What Git has for each of those.
    left_out_bytes: Cache<PathBuf, ListBytes>,
}

/// Values that are made again when a file that they were made from changes.
struct Cache<Key, Value>(Mutex<HashMap<Key, (FileStamps, Arc<Value>)>>);

struct Config {
    /// The user's global rules.
    excludes_file: Option<PathBuf>,
    ignores_case: bool,
}

/// Answers for one moment.
pub struct Ignores<'cache> {
    cache: &'cache IgnoreCache,
    now: Moment,
    stamps: RefCell<FileStamps>,
    /// `None` for a folder that is in no checkout.
    folders: RefCell<HashMap<PathBuf, Option<Arc<Rules>>>>,
    tracked: RefCell<HashMap<PathBuf, Arc<Tracked>>>,
    /// Why more may count as ignored than Git would ignore.
    faults: RefCell<Vec<Diagnostic>>,
}

/// The rules that hold in one folder.
#[derive(Clone)]
struct Rules {
    checkout: Arc<Checkout>,
    is_sparse: bool,
    ignores_case: bool,
    /// Each list with the folder that its patterns start from. A later list overrides an earlier.
    lists: Vec<(PathBuf, Arc<Patterns>)>,
    /// Whether a rule matches this folder or one above it, or a list can't be read.
    matches_all: bool,
}

impl<'cache> Ignores<'cache> {
    pub fn new(cache: &'cache IgnoreCache, now: Moment) -> Self {
        let (folders, tracked, faults) = Default::default();
        Self { cache, now, stamps: RefCell::new(FileStamps::new(now)), folders, tracked, faults }
    }

    /// Whether Git ignores `path`, and all in it if it is a folder. No link may lead to its parent.
    pub fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let Some(rules) = path.parent().and_then(|folder| self.rules(folder)) else {
            return false;
        };
        rules.matches(path, is_folder) && self.tracks(&rules.checkout, path) != Some(true)
    }

    /// Whether Git surely ignores `file`, and tracks nothing in the folder that holds it.
    pub fn is_ignored_with_its_folder(&self, file: &Path) -> bool {
        let Some(folder) = file.parent() else { return false };
        let Some(rules) = self.rules(folder) else { return false };
        rules.matches(file, false)
            && self.faults.borrow().is_empty()
            && self.tracks(&rules.checkout, folder) == Some(false)
    }

    /// Whether Git surely tracks `path` or anything below it. `None` outside of any checkout.
    pub fn is_tracked(&self, path: &Path) -> Option<bool> {
        let rules = self.rules(path.parent()?)?;
        Some(self.tracks(&rules.checkout, path) == Some(true))
    }

    /// The files that the answers so far depend on.
    pub fn stamps(&self) -> Ref<'_, FileStamps> {
        self.stamps.borrow()
    }

    pub fn faults(&self) -> Vec<Diagnostic> {
        self.faults.borrow().clone()
    }

    fn rules(&self, folder: &Path) -> Option<Arc<Rules>> {
        if let Some(known) = self.folders.borrow().get(folder) {
            return known.clone();
        }
        let mut rules = if let Some(checkout) = Checkout::at(folder) {
            Some(self.rules_of_repository(checkout))
        } else {
            let outer = folder.parent().and_then(|parent| self.rules(parent));
            outer.map(|it| Rules { matches_all: it.matches(folder, true), ..Rules::clone(&it) })
        };
        if let Some(rules) = &mut rules {
            self.add_list(rules, folder, &folder.join(".gitignore"));
        }
        let rules = rules.map(Arc::new);
        self.folders.borrow_mut().insert(folder.to_owned(), rules.clone());
        rules
    }

    /// The rules that come from no `.gitignore`.
    fn rules_of_repository(&self, checkout: Checkout) -> Rules {
        let top = checkout.top.clone();
        let read = |stamps: &mut FileStamps| Config::read(&checkout, stamps);
        let config = self.cached(&self.cache.configs, top.clone(), read);
        let own_file = checkout.shared_file("info/exclude");
        let mut rules = Rules {
            is_sparse: checkout.is_sparse(),
            checkout: Arc::new(checkout),
            ignores_case: config.ignores_case,
            lists: Vec::new(),
            matches_all: false,
        };
        for file in config.excludes_file.iter().chain([&own_file]) {
            self.add_list(&mut rules, &top, file);
        }
        rules
    }

    fn add_list(&self, rules: &mut Rules, folder: &Path, file: &Path) {
        if rules.matches_all {
            return;
        }
        let mut sources = FileStamps::new(self.now);
        let read = match sources.record(file) {
            None if rules.is_sparse && *file == folder.join(".gitignore") => {
                // Such rules change with the index.
                sources.record(&rules.checkout.index_file());
                self.read_left_out(&rules.checkout, file)
            }
            Some(stamp) if stamp.size > 0 => fs::read_optional(file, MAX_RULES_BYTES)
                .map_err(|error| Diagnostic::unreadable(file, &error)),
            // People switch their global rules off by naming /dev/null.
            _ => Ok(None),
        };
        self.stamps.borrow_mut().extend(&sources);
        match read {
            Ok(None) => {}
            Ok(Some(bytes)) => {
                let ignores_case = rules.ignores_case;
                let parse = |stamps: &mut FileStamps| {
                    stamps.extend(&sources);
                    Patterns::with_case(&document::decode_lossy(&bytes).text, ignores_case)
                };
                let key = (file.to_owned(), ignores_case);
                let patterns = self.cached(&self.cache.patterns, key, parse);
                rules.lists.push((folder.to_owned(), patterns));
            }
            Err(mut fault) => {
                rules.matches_all = true;
                fault.message.push_str(", so only the files that Git tracks are served");
                self.faults.borrow_mut().push(fault);
            }
        }
    }

    /// Git takes the rules of a `.gitignore` that a sparse checkout leaves out from the index.
    fn read_left_out(&self, checkout: &Checkout, file: &Path) -> ListBytes {
        let list = |stamps: &mut FileStamps| left_out_lists(checkout, stamps);
        let lists = self.cached(&self.cache.left_out_lists, checkout.top.clone(), list);
        if !(*lists).as_ref().map_err(Diagnostic::clone)?.contains(file) {
            return Ok(None);
        }
        let read = |stamps: &mut FileStamps| {
            stamps.record(&checkout.index_file());
            sparse::read_left_out(file, MAX_RULES_BYTES).inspect_err(|_| stamps.expire())
        };
        (*self.cached(&self.cache.left_out_bytes, file.to_owned(), read)).clone()
    }

    /// The value for `key`. It is kept until a file changes that `make` has recorded for it.
    fn cached<Key: Hash + Eq, Value>(
        &self,
        cache: &Cache<Key, Value>,
        key: Key,
        make: impl FnOnce(&mut FileStamps) -> Value,
    ) -> Arc<Value> {
        let mut entries = cache.lock();
        let known = entries.remove(&key).filter(|(sources, _)| !sources.have_changed());
        let (sources, value) = known.unwrap_or_else(|| {
            let mut sources = FileStamps::new(self.now);
            let value = Arc::new(make(&mut sources));
            (sources, value)
        });
        self.stamps.borrow_mut().extend(&sources);
        entries.insert(key, (sources, Arc::clone(&value)));
        value
    }

    /// Whether Git tracks `path` or anything below it. `None` if it doesn't say.
    fn tracks(&self, checkout: &Checkout, path: &Path) -> Option<bool> {
        let below = path.strip_prefix(&checkout.top).ok()?;
        // One answer serves all the skills of a skills folder.
        let start: PathBuf = below.iter().take(1).collect();
        let key = checkout.top.join(&start);
        let mut known = self.tracked.borrow_mut();
        let tracked = known.entry(key.clone()).or_insert_with(|| {
            let ask = |stamps: &mut FileStamps| tracked_files(checkout, &start, stamps);
            let tracked = self.cached(&self.cache.tracked, key, ask);
            if let Err(cause) = &*tracked {
                let message = format!(
                    "no dotfile, hard link or match of an ignore rule is served, as {cause}"
                );
                let fix = "see that `git status` works there";
                self.faults.borrow_mut().push(Diagnostic::new(&checkout.top, message, fix));
            }
            tracked
        });
        let next = (**tracked).as_ref().ok()?.range(below.to_owned()..).next();
        Some(next.is_some_and(|file| file.starts_with(below)))
    }
}

fn left_out_lists(
    checkout: &Checkout,
    stamps: &mut FileStamps,
) -> Result<BTreeSet<PathBuf>, Diagnostic> {
    stamps.record(&checkout.index_file());
    let Some(sparse) = Sparse::containing(&checkout.top) else { return Ok(BTreeSet::new()) };
    let pathspec = ":(glob)**/.gitignore".to_owned();
    let entries = sparse.entries(&checkout.top, &[pathspec]).map_err(|error| {
        stamps.expire();
        let message = format!("is a sparse checkout, which may leave rules out, and {error}");
        Diagnostic::new(&checkout.top, message, "see that `git status` works there")
    })?;
    Ok(entries.into_iter().filter(|it| it.is_left_out).map(|it| it.path).collect())
}

fn tracked_files(checkout: &Checkout, start: &Path, stamps: &mut FileStamps) -> Tracked {
    if stamps.record(&checkout.index_file()).is_none() {
        return Ok(BTreeSet::new());
    }
    let pathspec = format!(":(literal)./{}", start.text());
    let names = run::list_files(&checkout.top, &["--", &pathspec]).map_err(|error| {
        stamps.expire();
        error.to_string()
    })?;
    Ok(names.into_iter().map(PathBuf::from).collect())
}

impl Rules {
    fn matches(&self, path: &Path, is_folder: bool) -> bool {
        let verdict = |(folder, patterns): &(PathBuf, Arc<Patterns>)| {
            patterns.verdict(path.strip_prefix(folder).ok()?, is_folder)
        };
        self.matches_all || self.lists.iter().rev().find_map(verdict) == Some(true)
    }
}

impl Config {
    fn read(checkout: &Checkout, stamps: &mut FileStamps) -> Self {
        let top = &checkout.top;
        let ask = |arguments: &[&str]| {
            let output = run::output(top, &[&["config", "-z"], arguments].concat());
            run::entries(&output.unwrap_or_default())
        };
        // The file of each setting, and then its key.
        let listing = ask(&["--list", "--show-origin", "--name-only"]);
        let origins = listing.iter().filter_map(|entry| entry.strip_prefix("file:"));
        let mut files: BTreeSet<PathBuf> = origins.map(|file| top.join(file)).collect();
        if let Some(home) = Environment::capture().path(env::HOME) {
            files.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
        }
        for file in &files {
            stamps.record(file);
        }
        let value = |kind: &str, key: &str| {
            if listing.iter().any(|entry| entry == key) { ask(&[kind, key]).pop() } else { None }
        };
        let excludes_file = match value("--path", "core.excludesfile") {
            Some(file) if file.is_empty() => None,
            Some(file) => Some(top.join(file)),
            // The usual place, which is also found where Git isn't installed.
            None => ignore::gitignore::gitconfig_excludes_path(),
        };
        let ignores_case = value("--bool", "core.ignorecase").is_some_and(|it| it == "true");
        Self { excludes_file, ignores_case }
    }
}

impl<Key, Value> Default for Cache<Key, Value> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl IgnoreCache {
    /// Forgets the answers that Git would now give otherwise, and tells whether there were any.
    pub fn forget_outdated(&self) -> bool {
        self.configs.forget_outdated()
            | self.tracked.forget_outdated()
            | self.left_out_lists.forget_outdated()
    }
}

impl<Key, Value> Cache<Key, Value> {
    fn lock(&self) -> MutexGuard<'_, HashMap<Key, (FileStamps, Arc<Value>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn forget_outdated(&self) -> bool {
        self.lock().extract_if(|_, (sources, _)| sources.have_changed()).count() > 0
    }
}

// A cache changes no answer, so it makes no difference between the values that hold one.
impl PartialEq for IgnoreCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for IgnoreCache {}

impl std::fmt::Debug for IgnoreCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("IgnoreCache")
    }
}
