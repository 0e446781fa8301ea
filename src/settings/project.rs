//! Where things are: the project's root, its state folder and the operator's config file.

use std::path::{Component, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::layers::{self, CLAUDE_FILE, TEAM_FILE};
use crate::document::{self, Node};
use crate::error::Diagnostic;
use crate::platform::env::{self, Environment};

pub const NO_ROOT_HINT: &str = "skillgate was started in / or the home folder, which is no project. Pass --root with the project's folder.";
const KEYS_FOLDER: &str = "state/mcp_client_secrets";

/// What the command line says.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub config: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub client: Option<String>,
    pub state_dir: Option<PathBuf>,
    pub skills: Vec<PathBuf>,
}

/// The places of one run. They are absolute, and don't change while it lasts.
#[derive(Clone, Debug)]
pub struct Project {
    /// With symlinks resolved. `None` if the search would have ended in `/` or the home folder.
    pub root: Option<PathBuf>,
    pub state_dir: PathBuf,
    pub config: Option<PathBuf>,
    pub home: Option<PathBuf>,
    /// The name or id from `--client` or its variable.
    pub client: Option<String>,
    /// The folders from `--skills`.
    pub skills: Vec<PathBuf>,
}

impl Project {
    pub fn locate(options: &Options, environment: &Environment) -> Result<Self, Diagnostic> {
        let absolute = |path: &PathBuf| environment.working_directory().join(path);
        let config =
            options.config.as_ref().map(absolute).or_else(|| environment.path(env::CONFIG));
        let configured =
            config.as_deref().map(read_config).transpose()?.unwrap_or_else(Node::empty).to_value();
        let place = |key: &str| {
            let relative = document::lookup(&configured, &["skillgate", key])?.as_str()?;
            Some(config.as_ref()?.parent()?.join(relative))
        };
        let home = environment.path(env::HOME).map(|home| home.canonicalize().unwrap_or(home));
        let root = match options.root.as_ref().map(absolute).or_else(|| place("root")) {
            Some(root) => Some(existing_folder(&root)?),
            None => find_root(environment, home.as_deref())?,
        };
        let state_dir = (options.state_dir.as_ref().map(absolute))
            .or_else(|| environment.path(env::STATE_DIR))
            .or_else(|| place("state_dir"))
            .map_or_else(|| default_state_dir(environment, home.as_deref(), root.as_deref()), Ok)?;
        Ok(Self {
            root,
            state_dir,
            config,
            home,
            client: options
                .client
                .clone()
                .or_else(|| environment.text(env::CLIENT).map(str::to_owned)),
            skills: options.skills.iter().map(absolute).collect(),
        })
    }

    pub fn require_root(&self) -> Result<&Path, Diagnostic> {
        self.root.as_deref().ok_or_else(|| {
            Diagnostic::new(
                Path::new("."),
                "/ and the home folder are no project",
                "pass --root with the project's folder",
            )
        })
    }

    pub fn keys_folder(&self) -> Option<PathBuf> {
        self.root.as_ref().map(|root| root.join(KEYS_FOLDER))
    }

    pub fn key_path(&self, client_id: &str) -> Option<PathBuf> {
        self.keys_folder().map(|folder| folder.join(format!("{client_id}.key")))
    }

    /// Where `path`, taken from the root, leads, unless that is outside the root.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        let root = self.root.as_ref()?;
        let joined = root.join(path);
        Some(joined.canonicalize().unwrap_or_else(|_| normalize(&joined)))
            .filter(|path| path.starts_with(root))
    }

    /// `problem` with its path relative to the root, as people expect to read it.
    pub fn shorten(&self, problem: &Diagnostic) -> Diagnostic {
        Diagnostic { path: self.relative(&problem.path).to_owned(), ..problem.clone() }
    }

    pub fn relative<'path>(&self, path: &'path Path) -> &'path Path {
        self.root.as_ref().and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path)
    }
}

fn read_config(path: &Path) -> Result<Node, Diagnostic> {
    let text = layers::read(path)?
        .ok_or_else(|| Diagnostic::new(path, "no such file", "check the path given to --config"))?;
    layers::parse(path, &text)
}

fn existing_folder(path: &Path) -> Result<PathBuf, Diagnostic> {
    let problem =
        |cause: String| Diagnostic::new(path, cause, "pass --root with the project's folder");
    let folder =
        path.canonicalize().map_err(|error| problem(format!("can't be the root: {error}")))?;
    if folder.is_dir() { Ok(folder) } else { Err(problem("is not a folder".to_owned())) }
}

fn find_root(
    environment: &Environment,
    home: Option<&Path>,
) -> Result<Option<PathBuf>, Diagnostic> {
    let may_be_project = |folder: &&Path| folder.parent().is_some() && Some(*folder) != home;
    if let Some(named) = environment.path(env::PROJECT_DIR) {
        return Ok(Some(existing_folder(&named)?).filter(|root| may_be_project(&root.as_path())));
    }
    let is_marked = |folder: &&Path| {
        [".git", TEAM_FILE, CLAUDE_FILE].iter().any(|mark| folder.join(mark).exists())
    };
    let mut candidates = environment.working_directory().ancestors().take_while(may_be_project);
    Ok(candidates.clone().find(is_marked).or_else(|| candidates.next()).map(Path::to_owned))
}

fn default_state_dir(
    environment: &Environment,
    home: Option<&Path>,
    root: Option<&Path>,
) -> Result<PathBuf, Diagnostic> {
    let named =
        environment.get(env::STATE_HOME).map(PathBuf::from).filter(|folder| folder.is_absolute());
    let Some(base) = named.or_else(|| home.map(|home| home.join(".local/state"))) else {
        let message = "there is no place for the audit log, since HOME is not set";
        return Err(Diagnostic::new(Path::new("$XDG_STATE_HOME"), message, "pass --state-dir"));
    };
    let name = root.map_or("no-project".to_owned(), |root| {
        let label = root.file_name().unwrap_or_default().to_string_lossy();
        let label: String = label
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c))
            .take(40)
            .collect();
        format!(
            "{label}-{}",
            hex::encode(&Sha256::digest(root.as_os_str().as_encoded_bytes())[..8])
        )
    });
    Ok(base.join("skillgate").join(name))
}

/// `path` without `.` and `..`, judged by its spelling alone.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}
