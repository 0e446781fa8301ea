//! `skillgate budget`.

use clap::Args;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::console::table;
use super::context::Context;
use super::error::{Error, Outcome};
use crate::budget::{Ceiling, Scope};
use crate::platform::clock::Moment;
use crate::settings::policy::Budget;
use crate::util::money::Money;

pub const EXAMPLES: &str = "\
Examples:
  skillgate budget
  skillgate budget --json
  skillgate settings set skillgate.spawn.budget.per_day_usd 20 --layer team";

#[derive(Args)]
pub struct BudgetArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &BudgetArgs, context: &Context) -> Outcome {
    let project = context.project()?;
    let budget = context.settings(&project)?.policy.skillgate.spawn.budget;
    let now = Moment::now();
    let ledger =
        crate::spawn::ledger(&project).read(now).map_err(|error| Error::failed(error.hint))?;
    let ceilings = ledger.ceilings(&budget, now);
    if arguments.json {
        return Ok(context.console.json(&json!({
            "per_spawn_usd": budget.per_spawn.usd(),
            "window_seconds": budget.window.as_secs_f64(),
            "ceilings": ceilings.iter().map(to_json).collect::<Value>(),
        }))?);
    }
    let rows = ceilings.iter().map(|ceiling| to_row(ceiling, &budget));
    context
        .console
        .say(table(["CEILING", "PERIOD", "LIMIT", "SPENT", "RESERVED", "LEFT"], rows))?;
    Ok(context.console.say(format_args!("One spawn may cost {}.", budget.per_spawn))?)
}

fn to_json(ceiling: &Ceiling<'_>) -> Value {
    let (name, plan_id) = match ceiling.scope {
        Scope::Plan(plan_id) => ("plan", Some(plan_id)),
        Scope::Project => ("project", None),
        Scope::Day => ("day", None),
        Scope::Month => ("month", None),
    };
    let frees_at = ceiling.usage.frees_at_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok());
    json!({
        "ceiling": name,
        "plan_id": plan_id,
        "limit_usd": ceiling.limit.map(Money::usd),
        "spent_usd": ceiling.usage.spent.usd(),
        "reserved_usd": ceiling.usage.reserved.usd(),
        "left_usd": ceiling.left().map(Money::usd),
        "frees_at": frees_at.map(|time| time.to_string()),
    })
}

fn to_row(ceiling: &Ceiling<'_>, budget: &Budget) -> [String; 6] {
    let window = format!("last {:?}", budget.window);
    let (name, period) = match ceiling.scope {
        Scope::Plan("") => ("unplanned".to_owned(), window),
        Scope::Plan(plan_id) => (format!("plan {plan_id}"), window),
        Scope::Project => ("project".to_owned(), window),
        Scope::Day => ("day".to_owned(), "today, UTC".to_owned()),
        Scope::Month => ("month".to_owned(), "this month, UTC".to_owned()),
    };
    let or_dash =
        |amount: Option<Money>| amount.map_or("-".to_owned(), |amount| amount.to_string());
    let (spent, reserved) = (ceiling.usage.spent.to_string(), ceiling.usage.reserved.to_string());
    [name, period, or_dash(ceiling.limit), spent, reserved, or_dash(ceiling.left())]
}
