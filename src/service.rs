//! The one path that every call takes: gates, handler, audit log. Knows nothing of dialects.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use crate::audit::{Event, Log, Retention};
use crate::catalog::Catalog;
use crate::error::Diagnostic;
use crate::error::{CallError, ErrorKind, Retry};
use crate::gates::acl::Permissions;
use crate::gates::token::Credentials;
use crate::gates::{Audience, Call, Gates, Identity, Trust};
use crate::handlers::mcp::changes::{Change, Sight, Watch};
use crate::handlers::{Answer, Context, Operation, Reply, get_skill, spawn_agent};
use crate::platform::clock::Moment;
use crate::platform::env::{self, Environment};
use crate::platform::random::Random;
use crate::settings::{Project, Settings};
use crate::spawn::{self, Spawner, Ticket};

/// What a service is made from, besides its project.
pub struct Setup {
    pub environment: Environment,
    pub trust: Trust,
    /// How the audit log says that calls arrive.
    pub transport: &'static str,
    pub random: Random,
}

pub struct Service {
    gates: Gates,
    context: Context,
    audiences: HashMap<Ticket, Audience>,
}

pub enum Standing {
    On,
    /// With the switch that says so.
    Off(&'static str),
}

/// News of a call whose answer was [`Answer::Pending`].
pub enum Update {
    Progress { step: u64, message: String },
    Done(Result<Rc<Reply>, CallError>),
}

impl Service {
    pub fn new(project: Project, setup: Setup, now: Moment) -> Self {
        let project = Rc::new(project);
        let settings = Rc::new(Settings::load(&project, now));
        let context = Context {
            catalog: Catalog::new(Rc::clone(&project), Rc::clone(&settings), Moment::now),
            log: Log::new(&project.state_dir, setup.transport, setup.random),
            spawner: Spawner::new(setup.random),
            poller: crate::platform::poll::Poller::default(),
            skill_replies: get_skill::Cache::default(),
            project: Rc::clone(&project),
            environment: setup.environment,
            trust: setup.trust,
            settings,
        };
        let mut service =
            Self { gates: Gates::new(project, setup.trust), context, audiences: HashMap::new() };
        service.adopt_settings(&[]);
        service
    }

    pub fn project(&self) -> &Project {
        &self.context.project
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Whether to serve at all. The kill switch is recorded; the project's own choice is not.
    pub fn standing(&mut self, now: Moment) -> Standing {
        if self.context.environment.text(env::KILL_SWITCH).is_some_and(|value| value.trim() == "1")
        {
            self.note("mcp_server_disabled_by_kill_switch", None, now);
            return Standing::Off("the kill switch CEO_SOTA_DISABLE=1 is set");
        }
        if !self.settings().policy.enabled && self.settings().errors.is_empty() {
            return Standing::Off("the settings say `mcp_server_enabled: false`");
        }
        Standing::On
    }

    /// Catches up with the settings. Call it after reading requests and before serving them.
    pub fn begin_turn(&mut self, now: Moment) {
        if self.context.settings.stamps.have_changed() {
            let fresh = Rc::new(Settings::load(&self.context.project, now));
            let old = std::mem::replace(&mut self.context.settings, fresh);
            self.adopt_settings(&[old.errors.as_slice(), &old.warnings].concat());
        }
    }

    /// Runs `operation` if the gates let `call` through. No answer is returned unrecorded.
    pub fn call(
        &mut self,
        operation: &'static Operation,
        call: Call,
        now: Moment,
    ) -> Result<Answer, CallError> {
        self.call_as(operation, call, now).map(|(answer, _)| answer)
    }

    /// As [`Self::call`], and tells who the caller proved to be.
    pub fn call_as(
        &mut self,
        operation: &'static Operation,
        call: Call,
        now: Moment,
    ) -> Result<(Answer, Identity), CallError> {
        let Self { gates, context, audiences } = self;
        let mut call =
            gates.admit(&operation.terms, call, &context.settings, &mut context.log, now)?;
        let answer = catch_unwind(AssertUnwindSafe(|| (operation.run)(context, &mut call)))
            .unwrap_or_else(|_| Err(panicked()));
        match &answer {
            // The spawner records it, once it knows whether the spawn is allowed.
            Ok(Answer::Pending(ticket)) => drop(audiences.insert(*ticket, call.audience())),
            Ok(_) => context.log.record(&call.attribution().allowed(), now)?,
            Err(failure) => context.log.record(&call.attribution().failed(failure), now)?,
        }
        Ok((answer?, call.identity()))
    }

    pub fn launch_fault(&self) -> Option<&'static str> {
        self.gates.launch_fault(&self.context.settings)
    }

    pub fn identify(&mut self, credentials: &Credentials, now: Moment) -> Identity {
        self.gates.identify(credentials, &self.context.settings, now)
    }

    pub fn permissions(&self, identity: &Identity) -> Option<Permissions> {
        self.gates.permissions(identity, &self.context.settings)
    }

    pub fn has_lapsed(&mut self, identity: &Identity, now: Moment) -> bool {
        self.gates.has_lapsed(identity, &self.context.settings, now)
    }

    /// What has changed for a subscriber since it was last asked.
    pub fn changes(&mut self, watch: &mut Watch, now: Moment) -> Vec<Change> {
        let mut sight = self.sight(&watch.identity, now);
        catch_unwind(AssertUnwindSafe(|| watch.look(&mut sight))).unwrap_or_default()
    }

    /// Has a subscriber follow `uri`, if it has room.
    pub fn follow(&mut self, watch: &mut Watch, uri: &str, now: Moment) -> bool {
        let mut sight = self.sight(&watch.identity, now);
        catch_unwind(AssertUnwindSafe(|| watch.follow(uri, &mut sight))).unwrap_or_default()
    }

    /// Records an event of the server itself. The log reports its own failure.
    pub fn note(&mut self, action: &'static str, reason: Option<&str>, now: Moment) {
        let event = Event::new(action).with("server_version", crate::VERSION);
        let event = reason.into_iter().fold(event, |event, reason| event.with("reason", reason));
        let _ = self.record(&event, now);
    }

    /// Records an event that no handler is behind.
    pub fn record(&mut self, event: &Event, now: Moment) -> Result<(), CallError> {
        self.context.log.record(event, now)
    }

    /// Decides on a spawn that Claude Code would make itself, from the input of its hook.
    pub fn judge_native_spawn(&mut self, input: &Value, now: Moment) -> Result<(), CallError> {
        let (spawner, mut host) = self.context.spawning(now);
        spawn::native::judge(input, spawner.random, &mut host)
    }

    /// Moves hooks and agents along, and returns the news of the calls that wait for them.
    pub fn advance(&mut self, now: Moment) -> Vec<(Ticket, Update)> {
        let (spawner, mut host) = self.context.spawning(now);
        let news = spawner.advance(&mut host);
        let update = |(ticket, news)| match news {
            spawn::News::Progress { step, message } => (ticket, Update::Progress { step, message }),
            spawn::News::Done(result) => {
                let audience = self.audiences.remove(&ticket).unwrap_or(Audience::Program);
                let reply = |record| spawn_agent::reply(&self.context, &record, audience);
                (ticket, Update::Done((*result).map(reply)))
            }
        };
        news.into_iter().map(update).collect()
    }

    /// The caller no longer wants the answer for `ticket`, and gets none.
    pub fn cancel(&mut self, ticket: Ticket, now: Moment) {
        self.audiences.remove(&ticket);
        let (spawner, mut host) = self.context.spawning(now);
        spawner.cancel(ticket, &mut host);
    }

    /// No further call will come, so each pending one waits for its real result.
    pub fn expect_no_more_calls(&mut self, now: Moment) {
        self.context.spawner.expect_no_more_calls(now);
    }

    /// Starts to end every hook and agent.
    pub fn stop(&mut self, now: Moment) {
        self.context.spawner.stop(now);
    }

    pub fn is_busy(&self) -> bool {
        self.context.spawner.is_busy()
    }

    /// The monotonic time by which [`Self::advance`] must be called.
    pub fn deadline(&self) -> Option<Duration> {
        self.context.spawner.deadline()
    }

    fn sight(&mut self, identity: &Identity, now: Moment) -> Sight<'_> {
        Sight { permissions: self.permissions(identity), context: &mut self.context, now }
    }

    fn adopt_settings(&mut self, already_logged: &[Diagnostic]) {
        let Context { project, settings, catalog, log, skill_replies, .. } = &mut self.context;
        catalog.use_settings(Rc::clone(settings));
        skill_replies.clear();
        let audit = &settings.policy.skillgate.audit;
        // A broken file may be the one that says to keep more.
        log.retention = if settings.errors.is_empty() {
            Retention { rotate_bytes: audit.rotate_bytes, keep_files: audit.keep_files }
        } else {
            Retention::default()
        };
        for error in settings.errors.iter().filter(|error| !already_logged.contains(error)) {
            tracing::error!("{}", project.shorten(error));
        }
        for warning in settings.warnings.iter().filter(|warning| !already_logged.contains(warning))
        {
            tracing::warn!("{}", project.shorten(warning));
        }
    }
}

fn panicked() -> CallError {
    let hint = "This is a fault in skillgate. Its standard error has the details.";
    CallError::new(ErrorKind::Internal, hint).retry(Retry::Never)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gates::Terms;
    use crate::gates::rate_limit::RateClass;
    use crate::gates::schema::Schema;

    static FAULTY: Operation = Operation {
        terms: Terms {
            name: "faulty",
            permissions: &["faulty"],
            is_public: true,
            class: RateClass::Readonly,
            schema: Schema { source: "{}", violation: |_| None },
            subjects: &[],
        },
        run: |_, _| panic!("on purpose"),
    };

    #[test]
    fn a_panic_fails_one_call_and_is_recorded() {
        let state = tempfile::tempdir().unwrap();
        let state_dir = state.path().to_owned();
        let project = Project {
            root: None,
            state_dir,
            config: None,
            home: None,
            client: None,
            skills: Vec::new(),
        };
        let (environment, random) = (Environment::default(), crate::platform::random::hex);
        let setup = Setup { environment, trust: Trust::Nobody, transport: "stdio", random };
        let mut service = Service::new(project, setup, Moment::default());
        let mut call = |operation| {
            let (credentials, arguments) = (Credentials::None, serde_json::json!({}));
            let call = Call {
                credentials,
                session_id: None,
                arguments,
                audience: Audience::Program,
                retry_id: None,
            };
            service
                .call(operation, call, Moment::default())
                .err()
                .map(|failure| failure.kind.name())
        };
        assert_eq!(call(&FAULTY), Some("internal_error"));
        assert_eq!(call(&crate::handlers::find("server.capabilities").unwrap().operation), None);
        let log = std::fs::read_to_string(state.path().join("audit-log.jsonl")).unwrap();
        assert!(log.lines().next().unwrap().contains(r#""reason":"internal_error""#));
    }
}
