//! What a change of the sources would do to the suggestions of the skills that are there.

use std::collections::HashSet;
use std::sync::Arc;

use super::cases::Suite;
use super::checks::{self, DescriptionResults};
use super::trial::{self, Fate};
use crate::catalog::skills::{Skill, Skills};
use crate::catalog::{Catalog, Precedence};
use crate::pinning::Proposal;
use crate::platform::clock::Moment;
use crate::project::Project;
use crate::review::{Finding, Severity};
use crate::settings::Settings;

pub struct Impact {
    /// The cases that pass now and would fail.
    pub broken: Vec<Finding>,
    /// The new or changed skills that can't be told from one that stays as it is.
    pub collisions: Vec<Finding>,
}

impl Impact {
    pub fn of(proposals: &[Proposal], project: &Project) -> Self {
        let catalog = Catalog::new(project, &Arc::new(Settings::load(project, Moment::now())));
        let (skills, before) = (catalog.view().skills(), catalog.view().for_model().skills());
        // The test files of a source that changes are replaced with it.
        let mut staying = skills.all().to_vec();
        staying.retain(|skill| !proposals.iter().any(|it| is_from(skill, &it.name)));
        let after = catalog_after(&skills, &staying, proposals);

        let severity_of = |_: &Skill| Severity::Warning;
        let now = trial::run(
            before.all(),
            Suite::read(&skills, &staying, &severity_of).cases,
            &severity_of,
        );
        let passing = now.into_iter().filter(|it| it.fate == Fate::Passed).map(|it| it.case);
        let then = trial::run(&after, passing.collect(), &severity_of);
        let broken = then.into_iter().filter_map(|verdict| verdict.finding).collect();

        let mut impact = Self { broken, collisions: collisions(&before, &after) };
        for finding in impact.broken.iter_mut().chain(&mut impact.collisions) {
            finding.diagnostic = project.with_relative_path(&finding.diagnostic);
        }
        impact
    }
}

fn is_from(skill: &Skill, source: &str) -> bool {
    skill.precedence == Precedence::Pinned && skill.plugin().is_some_and(|it| it.name == source)
}

/// What a model could choose from, in the order of a catalog.
fn catalog_after(
    skills: &Skills,
    staying: &[Arc<Skill>],
    proposals: &[Proposal],
) -> Vec<Arc<Skill>> {
    let ids: HashSet<&str> = staying.iter().map(|skill| &*skill.id).collect();
    let mut after = staying.to_vec();
    for Proposal { name, taken, .. } in proposals {
        for mut skill in skills.preview(name, &taken.locked, &taken.files) {
            if ids.contains(&*skill.id) {
                skill.id.insert_str(0, "source/");
            }
            after.push(Arc::new(skill));
        }
    }
    after.retain(|skill| skill.header.model_invocable);
    after.sort_by(|left, right| left.id.cmp(&right.id));
    after
}

fn collisions(before: &Skills, after: &[Arc<Skill>]) -> Vec<Finding> {
    let is_incoming =
        |skill: &Skill| before.with_id(&skill.id).is_none_or(|it| !it.has_terms_of(skill));
    // Either side finds the same pairs, and the smaller one is quicker.
    let are_few = 2 * after.iter().filter(|skill| is_incoming(skill)).count() < after.len();
    let pairs = DescriptionResults::of(after, |skill| is_incoming(skill) == are_few).look_alikes();
    let collision = |(first, second)| match (is_incoming(first), is_incoming(second)) {
        (true, false) => Some(checks::look_alike(first, second)),
        (false, true) => Some(checks::look_alike(second, first)),
        _ => None,
    };
    pairs.into_iter().filter_map(collision).collect()
}
