//! The bridge's commands, in a build without the feature.

use crate::support::Sandbox;

#[test]
fn both_commands_say_how_to_get_them() {
    for line in ["bridge", "connect http://127.0.0.1:9000"] {
        Sandbox::new().run_line(line).assert_exit(2, "--features bridge");
    }
}
