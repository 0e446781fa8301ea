//! Properties of settings edits and of `locked_keys`. The generated cases call the library, which
//! is a thousand times faster than starting the binary.

use std::path::Path;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use skillgate::document;
use skillgate::platform::clock::Moment;
use skillgate::platform::env::Environment;
use skillgate::project::{Options, Project};
use skillgate::settings::Settings;
use skillgate::settings::edit::{Comments, EditableFile};
use skillgate::settings::layers::{DEVELOPER_FILE, LOCAL_FILE, TEAM_FILE};

use crate::support::Sandbox;

/// Ways to write a value after its key. `>` stands for one more level of indent.
const VALUE_FORMS: [&str; 12] = [
    " 1",
    "   'a: b'  # why",
    " \"é # ü\"",
    "",
    " # nothing yet",
    " [a, {b: 1}]",
    " [\n>a, # first\n>b]",
    "\n>- a\n># between\n>- k: 1\n>  l: 2",
    "\n- a",
    " |\n>text\n>\n># still text",
    " >-\n>folded",
    " runs\n>on",
];

/// Pieces of the YAML that few people write: explicit keys, anchors, tags and document marks.
const UNUSUAL_YAML: [&str; 20] = [
    "a:",
    "b: ",
    "\n  a:",
    "\nb:",
    "? a\n",
    ": ",
    " &x",
    " *x",
    "\n  <<: *x",
    " !!map",
    " {a}",
    " {a\n : é}",
    " |+\n",
    " ~",
    "\n",
    "\n  - ",
    " é",
    " # é\n",
    "---\n",
    "\n...\n",
];

#[derive(Clone, Debug)]
enum Tree {
    Leaf(&'static str),
    /// Each entry, and the lines above it.
    Section(Vec<(&'static str, Tree)>),
}

/// A line, and the path of the entry that it belongs to.
type Line = (Vec<String>, String);

fn entries(tree: impl Strategy<Value = Tree>) -> impl Strategy<Value = Tree> {
    let above = select(&["", "", "\n", "# note\n", "\n# one\n#two\n"][..]);
    prop::collection::vec((above, tree), 1..4).prop_map(Tree::Section)
}

fn tree() -> impl Strategy<Value = Tree> {
    entries(select(&VALUE_FORMS[..]).prop_map(Tree::Leaf).prop_recursive(2, 12, 3, entries))
}

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(|value| json!(value)),
        any::<i32>().prop_map(Value::from),
        "[ -~\n\té\u{85}\u{2028}]{0,8}".prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[abc]", inner, 0..3).prop_map(|map| json!(map)),
        ]
    })
}

fn render(tree: &Tree, path: &[String], step: &str, lines: &mut Vec<Line>) {
    let Tree::Section(entries) = tree else { return };
    let margin = step.repeat(path.len());
    for (index, (above, inner)) in entries.iter().enumerate() {
        let entry_path = [path, &[format!("k{index}")]].concat();
        lines.extend(above.lines().map(|line| (path.to_vec(), format!("{margin}{line}"))));
        let form = if let Tree::Leaf(form) = inner { form } else { "" };
        let text = format!("k{index}:{form}").replace("\n>", &format!("\n{step}"));
        lines.extend(text.lines().map(|line| (entry_path.clone(), format!("{margin}{line}"))));
        render(inner, &entry_path, step, lines);
    }
}

fn settings(project: &Project, files: &[(&str, &Value)]) -> Settings {
    let root = project.root.as_ref().unwrap();
    let drafts: Vec<_> =
        files.iter().map(|(file, value)| (root.join(file), Some(value.to_string()))).collect();
    Settings::load_with(project, Moment::now(), &drafts)
}

proptest! {
    #![proptest_config(Config {
        cases: 256,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn an_edit_sets_the_value_and_keeps_all_other_lines(
        tree in tree(),
        (bom, step, line_break) in
            (select(&["", "\u{feff}"][..]), select(&[" ", "  ", "    "][..]), select(&["\n", "\r\n"][..])),
        (target, is_new_key) in any::<(Index, bool)>(),
        value in value(),
    ) {
        let mut lines = Vec::new();
        render(&tree, &[], step, &mut lines);
        let before: String = lines.iter().flat_map(|(_, line)| [line, line_break]).collect();
        let mut draft = EditableFile::parse(Path::new("a.yml"), &format!("{bom}{before}")).unwrap();
        let mut path: Vec<&str> = target.get(&lines).0.iter().map(String::as_str).collect();
        if is_new_key || path.is_empty() {
            path.pop();
            path.push("new");
        }
        let mut intended = draft.value().clone();
        *path.iter().fold(&mut intended, |map, key| &mut map[key]) = value.clone();

        draft.set(&path, &value).unwrap();

        let contents = draft.contents();
        let after = contents.strip_prefix(bom).unwrap();
        prop_assert_eq!(document::yaml::parse(after).unwrap().to_value(), intended);
        let mut remaining = after.split_inclusive('\n');
        for (owner, line) in &lines {
            let is_edited = owner.iter().take(path.len()).eq(&path);
            let line = format!("{line}{line_break}");
            prop_assert!(is_edited || remaining.any(|kept| kept == line), "{line} in {after}");
        }
    }

    #[test]
    fn unusual_yaml_is_edited_correctly_or_left_unchanged(
        pieces in prop::collection::vec(select(&UNUSUAL_YAML[..]), 1..8),
        path in prop::collection::vec(select(&["a", "b"][..]), 1..3),
        value in value(),
    ) {
        let (text, path) = (pieces.concat(), path.as_slice());
        let Ok(original) = EditableFile::parse(Path::new("a.yml"), &text) else { return Ok(()) };
        let [mut set, mut removed] = [original.clone(), original.clone()];
        if set.set(path, &value).is_err() {
            prop_assert_eq!(set.contents(), text.as_str());
        } else if !value.is_object() && !value.is_null() {
            prop_assert_eq!(set.get(path), Some(&value));
        }
        if removed.remove(path, Comments::Remove).is_err() {
            prop_assert_eq!(removed.contents(), text.as_str());
        } else {
            prop_assert_eq!(removed.get(path), None);
        }
        if removed.can_add(path) && removed.copy(&original, path, path, None).is_ok() {
            prop_assert_eq!(removed.get(path), original.get(path));
        }
    }

    #[test]
    fn no_developer_or_local_file_changes_a_locked_value(
        [team, developer, local] in [value(), value(), value()],
        lock in select(&["a", "a.a", "a.b", "a.b.c", "modules.enabled", "modules"][..]),
    ) {
        let options = Options { root: Some(env!("CARGO_TARGET_TMPDIR").into()), state_dir: Some("unused".into()), ..Options::default() };
        let project = Project::locate(&options, &Environment::default()).unwrap();
        let team = json!({"a": team, "locked_keys": [lock]});
        let developer = json!({"a": developer, "modules": {"enabled": local}, "locked_keys": []});
        let local = json!({"a": local, "modules": developer["a"]});
        let team_only = settings(&project, &[(TEAM_FILE, &team)]);
        let all = settings(&project, &[(TEAM_FILE, &team), (DEVELOPER_FILE, &developer), (LOCAL_FILE, &local)]);
        prop_assert!(all.errors.is_empty());
        prop_assert_eq!(all.get(lock), team_only.get(lock));
    }
}

#[test]
fn concurrent_edits_are_all_kept() {
    let sandbox = Sandbox::empty();
    let start = |number| {
        let key = format!("all.k{number}");
        sandbox.command(&["settings", "set", &key, "1", "--layer", "team"]).spawn().unwrap()
    };
    for child in (0..12).map(start).collect::<Vec<_>>() {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    assert_eq!(sandbox.json("settings get all").as_object().unwrap().len(), 12);
}

#[test]
#[cfg_attr(windows, ignore = "it needs `ulimit`")]
fn a_write_that_is_cut_off_leaves_the_old_file() {
    let padding = "# This line makes the file longer than each limit.\n".repeat(200);
    let (old, new) = (format!("{padding}a: 1\n"), format!("{padding}a: 2\n"));
    let sandbox = Sandbox::with(&[(TEAM_FILE, &old)]);
    let edit = "skillgate settings set a 2 --layer team";
    // The limit, in blocks, stops the write at its start or in its middle.
    for limit in [0, 1, 8] {
        assert_ne!(sandbox.shell(&format!("ulimit -f {limit}; {edit}")).code, 0);
        assert_eq!(sandbox.read(TEAM_FILE), old, "cut off after {limit} blocks");
    }
    sandbox.shell(edit).success();
    assert_eq!(sandbox.read(TEAM_FILE), new);
}

#[test]
fn an_edit_never_writes_into_the_old_file() {
    let sandbox = Sandbox::with(&[(TEAM_FILE, "a: 1\n")]);
    let reader = std::fs::File::open(sandbox.path(TEAM_FILE)).unwrap();
    sandbox.run_line("settings set a 2 --layer team").success();
    assert_eq!(std::io::read_to_string(reader).unwrap(), "a: 1\n");
    assert_eq!(sandbox.read(TEAM_FILE), "a: 2\n");
}

#[test]
fn a_crash_leaves_the_old_file_or_the_new_one() {
    let padding = "# A long file takes a while to write.\n".repeat(200);
    let (old, new) = (format!("{padding}a: 1\n"), format!("{padding}a: 2\n"));
    let sandbox = Sandbox::empty();
    let arguments = ["settings", "set", "a", "2", "--layer", "team"];
    // Each run is killed a little later, until one has got as far as the new file.
    let mut delay = Duration::from_millis(1);
    loop {
        sandbox.write(TEAM_FILE, &old);
        let mut child = sandbox.command(&arguments).spawn().unwrap();
        std::thread::sleep(delay);
        child.kill().unwrap();
        child.wait().unwrap();
        let found = sandbox.read(TEAM_FILE);
        if found == new {
            break;
        }
        assert_eq!(found, old, "killed after {delay:?}");
        assert!(delay < Duration::from_secs(30), "no run has finished its edit");
        delay = delay.mul_f64(1.1);
    }
}
