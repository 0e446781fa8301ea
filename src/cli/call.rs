//! `skillgate call`.

use std::rc::Rc;

use clap::Args;
use serde_json::{Map, Value, json};

use super::{Context, Error, Outcome, sign};
use crate::failure::{Failure, quote};
use crate::gates::token::Credentials;
use crate::gates::{Audience, Call, Trust};
use crate::handlers::{self, Answer, HANDLERS, Handler, Reply};
use crate::protocol;
use crate::service::{Service, Standing, Update};
use crate::settings::Project;
use crate::sys::clock::Moment;
use crate::sys::poll::{self, Wait};
use crate::sys::random;
use crate::sys::signals::Signals;

pub const EXAMPLES: &str = "\
Examples:
  skillgate call list_skills query='the build is slow' limit=3
  skillgate call get_skill slug=code-review
  skillgate call get_audit_log limit=10 --client ci --json";

#[derive(Args)]
pub struct Arguments {
    /// Such as `list_skills` or `spawn_agent`
    handler: String,
    /// Its arguments. A list is written with commas
    #[arg(value_name = "KEY=VALUE")]
    pairs: Vec<String>,
    /// Print the result, or the error, as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, context: &Context) -> Outcome {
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
    project.client = project.client.or_else(|| policy.own.client.clone());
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
fn wait(service: &mut Service, signals: &Signals) -> std::io::Result<Result<Rc<Reply>, Failure>> {
    service.expect_no_more_calls(Moment::now());
    loop {
        signals.drain();
        if signals.stop_requested().is_some() {
            service.stop(Moment::now());
        }
        for (_, update) in service.advance(Moment::now()) {
            if let Update::Done(result) = update {
                return Ok(result);
            }
        }
        let timeout =
            service.deadline().map(|deadline| deadline.saturating_sub(Moment::now().monotonic));
        let mut waits: Vec<_> = service.waits().chain([Wait::readable(signals.fd())]).collect();
        poll::wait(&mut waits, timeout)?;
    }
}
