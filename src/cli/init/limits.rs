//! The limits that `init --allow-spawn` writes to the team file. What is set already is kept.

use serde_json::json;

use crate::error::Diagnostic;
use crate::settings::edit::EditTransaction;
use crate::settings::edit::set::set;
use crate::settings::{Layer, split_key};

const BUDGET: &str = "skillgate.spawn.budget";
const DAILY_CAP: &str = "skillgate.spawn.budget.per_day_usd";
const DAILY_CAP_USD: u32 = 20;

/// Caps the day, locks the budget, and lets `client_id` start as many agents at once as may run.
pub fn add(edit: &mut EditTransaction<'_>, client_id: &str) -> Result<Vec<Diagnostic>, Diagnostic> {
    let mut warnings = Vec::new();
    let settings = edit.settings()?;
    // The lock comes first, since it ends the effect of a cap in a developer's own file.
    if settings.lock_covering(BUDGET).is_none() {
        let mut locks = settings.locks.clone();
        locks.push(BUDGET.to_owned());
        warnings.extend(set(edit, Layer::Team, &["locked_keys"], &locks.into())?);
    }
    if edit.settings()?.policy.skillgate.spawn.budget.per_day.is_none() {
        warnings.extend(set(edit, Layer::Team, &split_key(DAILY_CAP), &json!(DAILY_CAP_USD))?);
    }
    let rate_limits = settings.policy.rate_limits.get(client_id);
    if rate_limits.is_none_or(|limits| limits.spawn.burst.is_none()) {
        let burst = json!(settings.policy.skillgate.spawn.max_concurrent);
        let path = ["mcp_rate_limits", client_id, "spawn", "burst"];
        warnings.extend(set(edit, Layer::Team, &path, &burst)?);
    }
    Ok(warnings)
}
