//! `skillgate modules`, and the skills inside modules.

use serde_json::json;
use skillgate::settings::layers::TEAM_FILE;

use crate::support::Sandbox;

fn project(modules: &str) -> Sandbox {
    let sandbox =
        Sandbox::with(&[(TEAM_FILE, &format!("modules: {modules}")), ("app/notes.md", "")]);
    sandbox.skill("app/Billing/agents/skills/invoice", "Writes invoices");
    sandbox.skill("app/.example/agents/skills/sample", "Shows the form");
    sandbox
}

#[test]
fn each_child_folder_is_a_module_with_its_skills() {
    let sandbox =
        project("{enabled: true, root_paths: [app], namespace_template: 'App\\{ModuleName}'}");
    let billing = json!({
        "name": "Billing",
        "path": "app/Billing",
        "namespace": "App\\Billing",
        "agent_folder": "app/Billing/agents",
    });
    assert_eq!(sandbox.json("modules --json"), json!([billing]));
    assert!(sandbox.run_line("modules").success().ends_with("App\\Billing  app/Billing/agents\n"));
    assert_eq!(sandbox.json("audit stats --json")["never_used"], json!(["Billing/invoice"]));
}

#[test]
fn disabled_or_invalid_settings_give_no_modules() {
    for (modules, warning) in [
        ("{root_paths: [app]}", ""),
        ("{enabled: yes, root_paths: [app]}", "is not a boolean"),
        ("{enabled: true, root_paths: [..]}", "is outside the project"),
        ("{enabled: true, root_paths: [gone]}", "can't be read"),
    ] {
        let output = project(modules).run_line("modules --json");
        output.assert_exit(0, warning);
        assert_eq!(output.stdout, "[]\n");
    }
}
