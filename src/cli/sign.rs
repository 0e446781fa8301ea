//! `skillgate sign`.

use std::io;
use std::path::{Path, PathBuf};

use clap::Args;

use super::context::Context;
use super::error::{Error, Outcome};
use crate::gates::key::Key;
use crate::gates::token::Signer;
use crate::platform::clock::Moment;
use crate::platform::random;
use crate::project::Project;
use crate::server;
use crate::settings::Settings;
use crate::settings::edit::keys;
use crate::settings::policy::is_client_id;
use crate::util::text::quote;

pub const EXAMPLES: &str = r#"Examples:
  echo '{"jsonrpc":"2.0","id":1,"method":"list_skills"}' | skillgate sign --client ci | skillgate"#;

#[derive(Args)]
pub struct SignArgs {
    /// The client's key [default: the one in the project]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

pub fn run(arguments: &SignArgs, context: &Context) -> Outcome {
    let project = context.locate()?;
    let signer = signer(&project, arguments.key.as_deref())?;
    let token = || signer.sign(random::hex, Moment::now());
    Ok(server::sign::stream(io::stdin(), io::stdout().lock(), &token)?)
}

/// The signer of `--client`. With `key_file`, a client id needs no project around it.
pub fn signer(project: &Project, key_file: Option<&Path>) -> Result<Signer, Error> {
    let settings = Settings::load(project, Moment::now());
    let name = project.client.as_ref().or(settings.policy.skillgate.client.as_ref());
    let name = name.ok_or_else(|| Error::usage("say who signs, with --client NAME_OR_ID"))?;
    let id = match (settings.policy.find_client(name), settings.errors.first()) {
        (Some((id, _)), _) => id,
        (None, _) if is_client_id(name) => name,
        (None, Some(error)) => return Err(project.with_relative_path(error).into()),
        (None, None) => {
            return Err(Error::failed(format!(
                "`{}` is not the name of exactly one client here; see `skillgate client list` in its \
                 project, and give its id anywhere else",
                quote(name)
            )));
        }
    };
    let is_optional = settings.policy.clients.get(id).is_some_and(|it| !it.require_token);
    let key = match (key_file, project.key_path(id)) {
        (Some(file), _) => Key::read(file),
        // A client that needn't sign gets its key when it first does.
        (None, Some(in_project)) if is_optional => {
            keys::create_if_missing(project, id).and_then(|()| Key::load(&in_project))
        }
        (None, Some(in_project)) => Key::load(&in_project),
        (None, None) => {
            return Err(Error::usage("pass --root with the project's folder, or --key"));
        }
    };
    Ok(Signer::new(id, key.map_err(|diagnostic| project.with_relative_path(&diagnostic))?))
}
