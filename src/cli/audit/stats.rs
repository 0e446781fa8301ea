//! `skillgate audit stats`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use super::names::ClientNames;
use super::progress::with_progress;
use crate::audit::read::parse_time;
use crate::audit::stats::{self, Stats};
use crate::catalog::Catalog;
use crate::catalog::skills::Skills;
use crate::cli::context::Context;
use crate::cli::error::Outcome;
use crate::cli::table::table;
use crate::platform::clock::Moment;
use crate::settings::Settings;
use crate::util::money::Money;
use crate::util::text;

pub const EXAMPLES: &str = "\
Examples:
  skillgate audit stats
  skillgate audit stats --since 2030-01-31 --json";

/// How many skills of each kind a person is shown. `--json` has them all.
const SHOWN_SKILLS: usize = 10;

#[derive(Args)]
pub struct AuditStatsArgs {
    /// Leave out events before this date or RFC 3339 time, in UTC unless it says otherwise
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    events: u64,
    clients: Vec<ClientRow<'a>>,
    /// Most used first.
    skills: Vec<SkillRow<'a>>,
    never_used: Vec<&'a str>,
    plans: Vec<PlanRow<'a>>,
}

#[derive(Serialize)]
struct ClientRow<'a> {
    client: &'a str,
    allowed: u64,
    denied: u64,
    reasons: &'a BTreeMap<String, u64>,
}

#[derive(Serialize)]
struct SkillRow<'a> {
    skill: &'a str,
    reads: u64,
}

#[derive(Serialize)]
struct PlanRow<'a> {
    plan_id: &'a str,
    spawns: u64,
    cost_usd: f64,
    #[serde(skip)]
    cost: Money,
}

pub fn run(arguments: &AuditStatsArgs, context: &Context) -> Outcome {
    let (project, now) = (Rc::new(context.locate()?), Moment::now());
    let folder = project.log_dir();
    let stats =
        with_progress(folder, |progress| stats::collect(folder, arguments.since, progress))?;
    if stats.skipped_lines > 0 {
        let lines = text::count(stats.skipped_lines, "line");
        context.console.warn(format_args!("skipped {lines} with no event; see `audit verify`"));
    }
    let settings = Rc::new(Settings::load(&project, now));
    let names = ClientNames::new(&settings);
    let skills =
        Catalog::new(Rc::clone(&project), settings, Moment::now).wait_for(|view| view.skills());
    let report = Report::new(&stats, &names, &skills);
    if arguments.json {
        return Ok(context.console.json(&report)?);
    }
    Ok(context.console.say(report.sections().join("\n\n"))?)
}

fn parse_since(text: &str) -> Result<Timestamp, &'static str> {
    parse_time(text).ok_or("write it as 2030-01-31")
}

impl<'a> Report<'a> {
    fn new(stats: &'a Stats, names: &'a ClientNames, catalog: &'a Skills) -> Self {
        let clients = stats.clients.iter().map(|(digest, calls)| ClientRow {
            client: names.name_of(digest),
            allowed: calls.allowed,
            denied: calls.denied.values().copied().fold(0, u64::saturating_add),
            reasons: &calls.denied,
        });
        let mut skills: Vec<_> =
            stats.skills.iter().map(|(skill, reads)| SkillRow { skill, reads: *reads }).collect();
        skills.sort_by_key(|row| Reverse(row.reads));
        let ids = catalog.all().iter().map(|skill| skill.id.as_str());
        let plans = stats.plans.iter().map(|(plan_id, spend)| PlanRow {
            plan_id,
            spawns: spend.spawns,
            cost_usd: spend.cost.usd(),
            cost: spend.cost,
        });
        Self {
            events: stats.events,
            clients: clients.collect(),
            skills,
            never_used: ids.filter(|id| !stats.skills.contains_key(*id)).collect(),
            plans: plans.collect(),
        }
    }

    fn sections(&self) -> Vec<String> {
        let clients = self.clients.iter().map(|row| {
            let reasons = row.reasons.iter().map(|(reason, count)| format!("{reason} {count}"));
            let reasons = reasons.collect::<Vec<_>>().join(", ");
            [row.client.to_owned(), row.allowed.to_string(), row.denied.to_string(), reasons]
        });
        let skills = self.skills.iter().map(|row| [row.skill.to_owned(), row.reads.to_string()]);
        let mut unused: Vec<_> =
            self.never_used.iter().take(SHOWN_SKILLS).map(|id| [(*id).to_owned()]).collect();
        let more = self.never_used.len() - unused.len();
        if more > 0 {
            unused.push([format!("and {more} more, which --json lists")]);
        }
        let plans = self.plans.iter().map(|row| {
            let plan = if row.plan_id.is_empty() { "(no plan)" } else { row.plan_id };
            [plan.to_owned(), row.spawns.to_string(), row.cost.to_string()]
        });
        let tables = [
            table(["CLIENT", "ALLOWED", "DENIED", "REASONS"], clients),
            table(["MOST USED", "READS"], skills.take(SHOWN_SKILLS)),
            table(["NEVER USED"], unused),
            table(["PLAN", "SPAWNS", "SPENT"], plans),
        ];
        let mut sections = vec![format!("Events: {}", self.events)];
        for table in tables {
            let has_rows = table.contains('\n');
            if has_rows {
                sections.push(table);
            }
        }
        sections
    }
}
