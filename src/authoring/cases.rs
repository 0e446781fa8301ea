//! Reading the test files beside skills into cases, in the shapes that other tools have given them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::catalog::skills::{Filter, QUERIES_FILE, Skill, Skills, TEST_FILES};
use crate::catalog::{ReadError, map_in_parallel};
use crate::document::{self, Kind, Node, json};
use crate::error::Diagnostic;
use crate::review::{Finding, Rule, Severity};
use crate::util::text;

const PROMPT_KEYS: [&str; 3] = ["query", "prompt", "question"];
const LIST_KEYS: [&str; 2] = ["evals", "cases"];
const SHOULD_TRIGGER: &str = "should_trigger";
const EXPECTED_SKILL: &str = "expected_skill";
const SHAPE: &str = r#"write a list of {"query": "…", "should_trigger": true}"#;

/// How severe a fault is in the tests of a skill.
pub type SeverityOf<'a> = &'a (dyn Fn(&Skill) -> Severity + Sync);

/// One prompt, and a skill that it must or must not bring.
pub struct Case {
    /// The skill whose test file has it.
    pub owner: Arc<Skill>,
    pub file: PathBuf,
    pub line: usize,
    pub prompt: String,
    pub skill: Arc<Skill>,
    pub should_come: bool,
    /// Whether the file says so, and doesn't only list the prompt.
    pub is_stated: bool,
}

/// What the test files of some skills hold.
#[derive(Default)]
pub struct Suite {
    pub cases: Vec<Case>,
    pub findings: Vec<Finding>,
    pub files: usize,
    /// How many of the files have no prompts.
    pub passed_over: usize,
}

struct TestFile<'a> {
    skills: &'a Skills,
    owner: &'a Arc<Skill>,
    path: PathBuf,
}

impl Suite {
    pub fn read(skills: &Skills, owners: &[Arc<Skill>], severity_of: SeverityOf<'_>) -> Self {
        let mut all = Self::default();
        for one in
            map_in_parallel(owners, |_, owner| Self::of_skill(skills, owner, severity_of(owner)))
        {
            all.cases.extend(one.cases);
            all.findings.extend(one.findings);
            all.files += one.files;
            all.passed_over += one.passed_over;
        }
        all
    }

    fn of_skill(skills: &Skills, owner: &Arc<Skill>, severity: Severity) -> Self {
        let mut suite = Self::default();
        for name in TEST_FILES {
            let file = TestFile { skills, owner, path: owner.folder().join(name) };
            let faults = match skills.read_test_file(owner, name) {
                Ok(bytes) => suite.add(&file, &bytes).unwrap_or_else(|fault| vec![fault]),
                Err(ReadError::Missing) => continue,
                Err(ReadError::Modified(fault)) => {
                    suite.findings.push(Finding::new(Rule::SourceLock, Severity::Error, fault));
                    Vec::new()
                }
                Err(error) => Vec::from_iter(error.warning(&file.path)),
            };
            suite.files += 1;
            let finding = |fault| Finding::new(Rule::TestFile, severity, fault);
            suite.findings.extend(faults.into_iter().map(finding));
        }
        for file in misnamed_files(owner.folder()) {
            let fix = "if it has prompts to test, make it `evals/evals.json` or `evals/eval_queries.json`";
            let fault = Diagnostic::new(&file, "isn't read here", fix);
            suite.findings.push(Finding::new(Rule::TestFile, Severity::Warning, fault));
        }
        suite
    }

    /// Adds the cases of one file, and returns the faults of those that can't be run.
    fn add(&mut self, file: &TestFile<'_>, bytes: &[u8]) -> Result<Vec<Diagnostic>, Diagnostic> {
        let text = document::decode(&file.path, bytes)?;
        let text = document::with_line_feeds(&text);
        let root = json::parse(&json::replace_lone_surrogates(&text))
            .map_err(|error| error.in_file(&file.path))?;
        let items = file.items(&root)?;
        if items.is_empty() || !(file.is_for_suggestions() || items.iter().copied().any(is_case)) {
            let fix = "to test suggestions, give each case a `prompt`, `question` or `query`";
            let note = Diagnostic::new(&file.path, "has no prompts, so it is passed over", fix);
            self.findings.push(Finding::new(Rule::PassedOver, Severity::Note, note));
            self.passed_over += 1;
            return Ok(Vec::new());
        }
        let mut faults = Vec::new();
        for item in items {
            match file.case(item) {
                Ok(case) => self.cases.push(case),
                Err(fault) => faults.push(fault),
            }
        }
        Ok(faults)
    }
}

/// The files of the skill in `folder` that are nearly named as test files are.
fn misnamed_files(folder: &Path) -> Vec<PathBuf> {
    let read: Vec<PathBuf> = TEST_FILES.iter().map(|name| folder.join(name)).collect();
    let is_misnamed = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let stem = name.strip_suffix(".json").unwrap_or_default();
        let is_alike =
            ["evals", "queries"].iter().any(|end| stem.ends_with(end)) && stem.contains("eval");
        is_alike && !read.contains(path)
    };
    let entries = [folder.to_owned(), folder.join("evals")].into_iter().flat_map(std::fs::read_dir);
    let paths = entries.flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = paths.filter(is_misnamed).collect();
    files.sort();
    files
}

/// Whether a key such as `shouldTrigger` or `negative` may say that a skill must not come.
fn may_deny(key: &str) -> bool {
    let key = key.to_lowercase();
    key.starts_with("should") && key.contains("trigger")
        || key.contains("not_")
        || key.starts_with("negativ")
}

fn is_stated(item: &Node) -> bool {
    [SHOULD_TRIGGER, EXPECTED_SKILL].iter().any(|key| item.entry(key).is_some())
}

fn is_case(item: &Node) -> bool {
    PROMPT_KEYS.iter().chain(&[SHOULD_TRIGGER, EXPECTED_SKILL]).any(|key| item.entry(key).is_some())
}

impl TestFile<'_> {
    /// An `evals.json` may only grade answers, and an `eval_queries.json` has no other use.
    fn is_for_suggestions(&self) -> bool {
        self.path.file_name() == Path::new(QUERIES_FILE).file_name()
    }

    fn fault(&self, line: usize, message: impl std::fmt::Display, fix: &str) -> Diagnostic {
        Diagnostic::new(&self.path, message, fix).at(line)
    }

    /// Running such cases as if the skill should come could reverse their meaning.
    fn unknown_key(&self, line: usize, key: &str) -> Diagnostic {
        let message = format!("`{}` isn't understood", text::quote(key));
        self.fault(line, message, "give each case `should_trigger`, as true or false")
    }

    /// What should be cases: the items of a list, those of the lists in an object, or the object itself.
    fn items<'n>(&self, root: &'n Node) -> Result<Vec<&'n Node>, Diagnostic> {
        let no_cases = || self.fault(root.line, "has no list of cases", SHAPE);
        let entries = match &root.kind {
            Kind::List(items) => return Ok(items.iter().collect()),
            Kind::Map(entries) => entries,
            Kind::Scalar(_) => return Err(no_cases()),
        };
        let mut all: Option<Vec<&Node>> = None;
        for entry in entries {
            let is_usual = LIST_KEYS.contains(&&*entry.key);
            match &entry.node.kind {
                Kind::List(items) if is_usual || items.iter().any(is_case) => {
                    if entry.key != SHOULD_TRIGGER
                        && may_deny(&entry.key)
                        && !items.iter().all(is_stated)
                    {
                        return Err(self.unknown_key(entry.line, &entry.key));
                    }
                    all.get_or_insert_default().extend(items);
                }
                _ if is_usual => {
                    return Err(self.fault(
                        entry.line,
                        format!("`{}` is no list", entry.key),
                        SHAPE,
                    ));
                }
                Kind::Map(_) if !is_case(root) && !is_case(&entry.node) => {
                    let inner = self.items(&entry.node)?;
                    if inner.iter().copied().any(is_case) {
                        all.get_or_insert_default().extend(inner);
                    }
                }
                _ => {}
            }
        }
        Ok(all.unwrap_or_else(|| vec![root]))
    }

    fn case(&self, item: &Node) -> Result<Case, Diagnostic> {
        let Some(entry) = PROMPT_KEYS.iter().find_map(|key| item.entry(key)) else {
            return Err(self.fault(
                item.line,
                "a case has no `query`, `prompt` or `question`",
                SHAPE,
            ));
        };
        let prompt = match entry.node.to_value() {
            Value::String(prompt) if !prompt.trim().is_empty() => prompt,
            _ => {
                let message = format!("`{}` has no text", entry.key);
                return Err(self.fault(entry.line, message, "write what a person would type"));
            }
        };
        let field = |key: &str| item.entry(key).map(|entry| (entry.line, entry.node.to_value()));
        let should_trigger = match field(SHOULD_TRIGGER) {
            Some((_, Value::Bool(should_trigger))) => Some(should_trigger),
            Some((line, _)) => {
                let message = format!("`{SHOULD_TRIGGER}` is neither true nor false");
                return Err(self.fault(line, message, "write one of those, without quotes"));
            }
            None => None,
        };
        let expected = field(EXPECTED_SKILL);
        let is_stated = is_stated(item);
        if let (false, Kind::Map(entries)) = (is_stated, &item.kind)
            && let Some(entry) =
                entries.iter().find(|it| may_deny(&it.key) && it.node.to_value().is_boolean())
        {
            return Err(self.unknown_key(entry.line, &entry.key));
        }
        let (skill, should_come) = match (expected, should_trigger) {
            (None, None) if self.is_for_suggestions() => {
                let message = format!("a case has no `{SHOULD_TRIGGER}`");
                return Err(self.fault(item.line, message, "add it, as true or false"));
            }
            (None, _) => (self.owner, should_trigger.unwrap_or(true)),
            (Some((_, Value::Null)), _) | (Some((_, Value::String(_))), Some(false)) => {
                (self.owner, should_trigger.unwrap_or(false))
            }
            (Some((line, Value::String(name))), _) => (self.skill_called(&name, line)?, true),
            (Some((line, _)), _) => {
                let message = format!("`{EXPECTED_SKILL}` is no name");
                return Err(self.fault(line, message, "write a skill's name, or null"));
            }
        };
        let (owner, skill, file) = (Arc::clone(self.owner), Arc::clone(skill), self.path.clone());
        Ok(Case { owner, file, line: entry.line, prompt, skill, should_come, is_stated })
    }

    /// Of several skills with this name, the author means this one, or else its neighbour.
    fn skill_called(&self, name: &str, line: usize) -> Result<&Arc<Skill>, Diagnostic> {
        let Self { skills, owner, .. } = *self;
        if name == owner.slug || name == owner.header.name {
            return Ok(owner);
        }
        let start = owner.id.strip_suffix(&owner.slug).unwrap_or_default();
        let neighbour = skills.with_id(&format!("{start}{name}"));
        neighbour.map_or_else(|| skills.find(name, Filter::default()), Ok).map_err(|error| {
            let fix = format!("correct `{EXPECTED_SKILL}`");
            self.fault(line, super::why_not_found(skills, name, &error), &fix)
        })
    }
}
