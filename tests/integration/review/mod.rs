//! The content rules of `skillgate doctor`, accepting a finding, and the formats for CI.

mod accepting;
mod formats;
mod rules;

use serde_json::Value;

use crate::support::Sandbox;

const SKILL: &str = "skills/pdf/SKILL.md";
const NOTES: &str = "skills/pdf/notes.md";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", ".agent-settings*\n");
    sandbox.skill("skills/pdf", "Reads a PDF");
    sandbox
}

fn in_tags(text: &str) -> String {
    text.bytes().map(|byte| char::from_u32(0xe_0000 + u32::from(byte)).unwrap()).collect()
}

fn report(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.run_line(&format!("doctor {arguments}")).stdout).unwrap()
}
