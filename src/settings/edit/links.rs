//! Recording what the user decided about a sibling repository.

use std::path::Path;

use serde_json::{Value, json};

use super::set::set;
use super::transaction::EditTransaction;
use crate::error::Diagnostic;
use crate::platform::path::PathExt;
use crate::settings::layers::Layer;
use crate::settings::linked::{self, Decision};

/// Records `decision` in the local layer, in place of any earlier one about `sibling`.
pub fn record(
    edit: &mut EditTransaction<'_>,
    sibling: &Path,
    decision: Decision,
) -> Result<(), Diagnostic> {
    let include = decision == Decision::Included;
    let file = edit.open(&edit.layer_file(Layer::Local))?;
    let mut entries = match file.get(&[linked::KEY]) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(entries)) => entries.clone(),
        Some(_) => {
            let message = format!("`{}` is not a list", linked::KEY);
            return Err(file.diagnostic_at(&[linked::KEY], message, "correct it, or remove it"));
        }
    };
    let leads_to_sibling = |path: &str| edit.path(path).resolve().is_ok_and(|path| path == sibling);
    match entries.iter_mut().rfind(|entry| entry["path"].as_str().is_some_and(leads_to_sibling)) {
        Some(entry) => entry["include"] = include.into(),
        None => entries.push(json!({"path": sibling.text(), "include": include})),
    }
    set(edit, Layer::Local, &[linked::KEY], &entries.into())?;
    Ok(())
}
