//! Whose budget a spawn draws on.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SpawnContext;
use super::ledger::Ledger;
use super::retry::digest;
use crate::audit::Attribution;
use crate::error::{CallError, ErrorKind};
use crate::util::text;
use crate::util::text::quote;

const FOLDER: &str = ".claude/plans";
const SESSION_MEMORY: Duration = Duration::from_secs(86_400);
const MAX_SESSIONS: usize = 1_000;

/// Both are empty for an unplanned spawn.
#[derive(Default)]
pub struct Plan {
    /// As the caller wrote it.
    pub id: String,
    /// The plan's full name, which is the same for every id that leads to it.
    pub bucket: String,
}

/// The plan that a client named last under one `session_id`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionPlan {
    key: String,
    plan_id: String,
    pub expires_ms: i64,
}

impl Plan {
    pub fn choose(
        given: Option<&str>,
        caller: &Attribution,
        root: &Path,
        ledger: &Ledger,
        host: &SpawnContext<'_>,
    ) -> Result<Self, CallError> {
        let key = caller.session_id.as_ref().map(|session| digest(&(&caller.client, session)));
        let remembered = ledger.sessions.iter().find(|session| Some(&session.key) == key.as_ref());
        let Some(id) = given.or(remembered.map(|session| session.plan_id.as_str())) else {
            return Ok(Self::default());
        };
        let plan = Self { id: id.to_owned(), bucket: resolve(id, root)? };
        if let Some(key) = key {
            Ledger::update(&host.project.state_dir, host.now, |ledger| {
                let expires_ms = (host.now + SESSION_MEMORY).unix_ms;
                ledger.sessions.retain(|session| session.key != key);
                ledger
                    .sessions
                    .insert(0, SessionPlan { key, plan_id: plan.id.clone(), expires_ms });
                ledger.sessions.truncate(MAX_SESSIONS);
                Ok(())
            })?;
        }
        Ok(plan)
    }
}

/// Names are compared, never joined to a path, so an id can't lead out of the folder.
fn resolve(id: &str, root: &Path) -> Result<String, CallError> {
    let is_it = |stem: &&str| {
        stem.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let is_file = |stem: &&str| id.strip_suffix(".md") == Some(stem);
    let (mut plans, mut has_folder) = (Vec::new(), false);
    for entry in root.join(FOLDER).read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        has_folder |= name == id && entry.path().is_dir();
        plans.extend(
            name.strip_suffix(".md")
                .filter(|stem| is_it(stem) || is_file(stem))
                .filter(|_| entry.path().is_file())
                .map(str::to_owned),
        );
    }
    plans.sort();
    let hint = match plans.as_slice() {
        // A folder beside a plan's file holds that plan's papers, and is no second plan.
        [plan] => return Ok(plan.clone()),
        [] if has_folder => return Ok(id.to_owned()),
        [] => format!(
            "{FOLDER} has no `{0}.md`, `{0}-*.md` or `{0}/`. Name a plan there, or none.",
            quote(id)
        ),
        several => format!(
            "That id fits several plans: {}. Name one by its file, with `.md`.",
            text::clip(&several.join(", "), 500)
        ),
    };
    Err(CallError::new(ErrorKind::PlanUnknown, hint))
}
