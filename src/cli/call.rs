//! `skillgate call`.

use std::rc::Rc;

use clap::Args;
use serde_json::{Map, Value, json};

use super::{Context, Error, Outcome, sign};
use crate::error::CallError;
use crate::gates::token::Credentials;
use crate::gates::{Audience, Call, Trust};
use crate::handlers::{self, Answer, HANDLERS, Handler, Reply};
use crate::platform::clock::Moment;
use crate::platform::poll::StreamInterest;
use crate::platform::random;
use crate::platform::signals::Signals;
use crate::protocol;
use crate::service::{Service, Standing, Update};
use crate::settings::Project;
use crate::util::text::quote;

pub const EXAMPLES: &str = "\
Examples:
  skillgate call list_skills query='the build is slow' limit=3
  skillgate call get_skill slug=code-review
  skillgate call get_audit_log limit=10 --client ci --json";

#[derive(Args)]
pub struct CallArgs {
    /// Such as `list_skills` or `spawn_agent`
    handler: String,
    /// Its arguments. A list is written with commas
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &CallArgs, context: &Context) -> Outcome {
    let handler = handlers::find(&arguments.handler).ok_or_else(|| {
        let names = HANDLERS.each_ref().map(Handler::name).join(", ");
        Error::usage(format!(
            "there is no handler `{}`; they are {names}",
            quote(&arguments.handler)
        ))
    })?;
    let fields =
        arguments.pairs.iter().map(|pair| field(pair)).collect::<Result<Map<_, _>, _>>()?;
    let (project, credentials) = identify(context)?;
    let signals = Signals::install()?;
    let mut service = Service::new(project, context.setup(Trust::Launcher, "cli"), Moment::now());
    if let Standing::Off(reason) = service.standing(Moment::now()) {
        return Err(Error::failed(reason));
    }
    let call = Call {
        credentials,
        session_id: None,
        arguments: fields.into(),
        audience: Audience::Person,
        retry_id: None,
    };
    let result = match service.call(&handler.operation, call, Moment::now()) {
        Ok(Answer::Reply(reply)) => Ok(reply),
        Ok(_) => wait(&mut service, &signals)?,
        Err(failure) => Err(failure),
    };

    let parsed = |json: &str| serde_json::from_str::<Value>(json).map_err(Error::failed);
    match (&result, arguments.json) {
        (Ok(reply), true) => context.console.json(&parsed(&reply.structured)?)?,
        (Ok(reply), false) => {
            let text = parsed(&reply.text)?.as_str().unwrap_or_default().replace("\r\n", "\n");
            context.console.say(text.trim_end())?;
        }
        (Err(failure), true) => {
            context.console.json(&json!({"error": protocol::error::Error::direct(failure)}))?;
        }
        (Err(failure), false) => context.console.error(failure.describe()),
    }
    if result.is_ok_and(|reply| !reply.is_error) { Ok(()) } else { Err(Error::Reported) }
}

fn field(pair: &str) -> Result<(String, Value), Error> {
    let (key, value) = pair
        .split_once('=')
        .ok_or_else(|| Error::usage(format!("`{}` isn't KEY=VALUE", quote(pair))))?;
    Ok((key.to_owned(), value.into()))
}

/// The project with the client to call as, and a token if that client needs one.
fn identify(context: &Context) -> Result<(Project, Credentials), Error> {
    let mut project = context.locate()?;
    let settings = crate::settings::Settings::load(&project, Moment::now());
    let policy = &settings.policy;
    project.client = project.client.or_else(|| policy.skillgate.client.clone());
    if project.client.is_none() && policy.clients.len() > 1 {
        return Err(Error::usage("several clients are registered; choose one with --client"));
    }
    project.client = project.client.or_else(|| policy.clients.keys().next().cloned());
    let client = project.client.as_ref().and_then(|name| policy.find_client(name));
    if let (Some(name), None, []) = (&project.client, client, settings.errors.as_slice()) {
        context.console.warn(format_args!("no one client is named `{}`", quote(name)));
    }
    if !client.is_some_and(|(_, client)| client.require_token) {
        return Ok((project, Credentials::None));
    }
    let token = sign::signer(&project, None)?.sign(random::hex, Moment::now());
    Ok((
        project,
        Credentials::new(Some(&token.authorization.into()), Some(&token.timestamp_ms.into())),
    ))
}

/// The result of the one pending call, however long it takes. A signal ends the agent.
fn wait(service: &mut Service, signals: &Signals) -> std::io::Result<Result<Rc<Reply>, CallError>> {
    service.expect_no_more_calls(Moment::now());
    loop {
        if signals.stop_requested().is_some() {
            service.stop(Moment::now());
        }
        for (_, update) in service.advance(Moment::now()) {
            if let Update::Done(result) = update {
                return Ok(result);
            }
        }
        let poller = &service.context().poller;
        if let Some(deadline) = service.deadline() {
            poller.wake_at(deadline);
        }
        poller.wait(
            signals,
            &StreamInterest { wants_input: false, output: None, wants_room_in_output: false },
            true,
        )?;
    }
}
