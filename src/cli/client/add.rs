//! `skillgate client add`.

use clap::Args;
use clap::builder::{NonEmptyStringValueParser, PossibleValue, PossibleValuesParser};
use serde_json::json;

use super::key;
use crate::cli::{Context, Error, Outcome, changes};
use crate::platform::random;
use crate::settings::Permission;
use crate::settings::edit::Edit;
use crate::settings::edit::clients::{self, READ_ONLY_HANDLERS};

#[derive(Args)]
pub struct ClientAddArgs {
    /// What --client will call it
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
    /// A handler that it may call; may be repeated
    #[arg(long = "handler", value_name = "NAME", value_delimiter = ',')]
    #[arg(default_values = READ_ONLY_HANDLERS, value_parser = handlers())]
    handlers: Vec<String>,
    /// What it is for
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// Let a server started with --client act as it on requests without a token
    #[arg(long)]
    no_token: bool,
    /// Its read-only calls a minute [default: 60]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rpm: Option<u32>,
    /// Its read-only calls at once [default: 10]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    burst: Option<u32>,
}

pub fn run(arguments: &ClientAddArgs, edit: &mut Edit<'_>, context: &Context) -> Outcome {
    let name = &arguments.name;
    let registered = edit.settings()?.policy.clients;
    if registered.iter().any(|(id, client)| id == name || client.name == *name) {
        let hint = "`skillgate client rotate` gives it a new key";
        return Err(Error::failed(format_args!("the client `{name}` exists already; {hint}")));
    }
    let handlers: Vec<&str> = arguments
        .handlers
        .iter()
        .map(|name| Permission::parse(name).map_or(name.as_str(), |permission| permission.name()))
        .collect();
    let mut client =
        json!({"name": name, "handlers": handlers, "require_token": !arguments.no_token});
    if let Some(description) = &arguments.description {
        client["description"] = json!(description);
    }
    let rates = [("rpm", arguments.rpm), ("burst", arguments.burst)];
    let rates: serde_json::Map<_, _> =
        rates.into_iter().filter_map(|(key, rate)| Some((key.to_owned(), rate?.into()))).collect();
    let limits = (!rates.is_empty()).then(|| json!({"readonly": rates}));

    let id = random::hex(8);
    clients::register(edit, &id, &client, limits.as_ref())?;
    changes::commit(edit, context)?;
    key::create(edit, &id, context)?;
    Ok(context.console.say(format_args!("The client {name} has the id {id}."))?)
}

fn handlers() -> PossibleValuesParser {
    let other_spelling = PossibleValue::new("server_capabilities").hide(true);
    PossibleValuesParser::new(
        Permission::ALL
            .map(Permission::name)
            .map(PossibleValue::new)
            .into_iter()
            .chain([other_spelling]),
    )
}
