//! The four gates, in order: auth, ACL, rate limit and schema. Knows nothing of dialects.

pub mod acl;
mod admitted;
mod auth;
pub mod key;
pub mod rate_limit;
pub mod replay;
pub mod schema;
pub mod token;

use std::rc::Rc;

use serde_json::Value;

use self::acl::Permissions;
pub use self::admitted::{Admitted, Audience};
use self::auth::Auth;
pub use self::auth::{Identity, MAX_SKEW_MS, Trust};
use self::rate_limit::{Limiter, RateClass};
use self::schema::Schema;
use self::token::Credentials;
use crate::audit::{self, Attribution, Log};
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::Moment;
use crate::settings::{Project, Settings};

/// What the gates need to know of an operation.
pub struct Terms {
    pub name: &'static str,
    /// The ACL entries that allow it. Any one is enough.
    pub permissions: &'static [&'static str],
    /// Whether a caller with no identity may call it too.
    pub is_public: bool,
    pub class: RateClass,
    pub schema: Schema,
    /// The arguments that its audit events repeat, each with the name of its field there.
    pub subjects: &'static [(&'static str, &'static str)],
}

/// A call as it arrives.
pub struct Call {
    pub credentials: Credentials,
    pub session_id: Option<Rc<str>>,
    pub arguments: Value,
    pub audience: Audience,
    /// What a retry of this call would repeat, where the dialect has such a thing.
    pub retry_id: Option<String>,
}

pub struct Gates {
    project: Rc<Project>,
    auth: Auth,
    limiter: Limiter,
}

impl Gates {
    pub fn new(project: Rc<Project>, trust: Trust) -> Self {
        Self { auth: Auth::new(Rc::clone(&project), trust), limiter: Limiter::default(), project }
    }

    /// Lets `call` through, or records and returns why not.
    pub fn admit(
        &mut self,
        terms: &'static Terms,
        call: Call,
        settings: &Settings,
        log: &mut Log,
        now: Moment,
    ) -> Result<Admitted, CallError> {
        let mut admitted = Admitted::pending(terms, call.audience, call.arguments, now);
        admitted.attribution.session_id = call.session_id;
        admitted.retry_id = call.retry_id;
        match self.check(terms, &call.credentials, &mut admitted, settings, log) {
            Ok(()) => Ok(admitted),
            Err(failure) => {
                log.record(&admitted.attribution.failed(&failure), now)?;
                Err(failure)
            }
        }
    }

    /// Who is behind an open method, where a failure to prove it is no error.
    pub fn identify(
        &mut self,
        credentials: &Credentials,
        settings: &Settings,
        now: Moment,
    ) -> Identity {
        self.auth.identify(credentials, &settings.policy, now).unwrap_or(Identity::Unproven)
    }

    /// What `identity` may call under `settings`, or `None` if it is no client there.
    pub fn permissions(&self, identity: &Identity, settings: &Settings) -> Option<Permissions> {
        self.check_settings(settings).ok()?;
        let (_, client) = self.auth.client(identity, &settings.policy).ok()??;
        Some(Permissions::of(client))
    }

    /// Whether what proved `identity` would no longer do. Broken settings can't tell.
    pub fn has_lapsed(&mut self, identity: &Identity, settings: &Settings, now: Moment) -> bool {
        settings.errors.is_empty() && self.auth.has_lapsed(identity, &settings.policy, now)
    }

    /// Why the client named at launch can't be served, for whoever launched the server.
    pub fn launch_fault(&self, settings: &Settings) -> Option<&'static str> {
        Some(match self.auth.client(&Identity::Launch, &settings.policy).err()?.cause {
            "auth_token_required" => {
                "the client named at launch has `require_token`, so only signed calls pass"
            }
            _ => "no one client has the name given at launch; see `skillgate client list`",
        })
    }

    fn check(
        &mut self,
        terms: &'static Terms,
        credentials: &Credentials,
        call: &mut Admitted,
        settings: &Settings,
        log: &mut Log,
    ) -> Result<(), CallError> {
        let (policy, now) = (&settings.policy, call.now());
        let name = |attribution: &mut Attribution, id: &str| {
            attribution.client = Some(audit::client_digest(id).into());
        };
        if let Some(claimed) = credentials.claimed_client() {
            name(&mut call.attribution, claimed);
        }
        self.check_settings(settings)?;

        let identity = self.auth.identify(credentials, policy, now);
        if let Some(age_days) = self.auth.take_rotation_notice() {
            let due = call.attribution.event("credential_rotation_due");
            log.record(&due.with("age_days", age_days), now)?;
        }
        let identity = identity?;
        match self.auth.client(&identity, policy)? {
            Some((id, client)) => {
                if identity == Identity::Launch {
                    name(&mut call.attribution, id);
                }
                let permissions = Permissions::of(client);
                call.attribution.handler = acl::check(terms, permissions, id)?;
                self.limiter.take(id, terms.class, policy, now)?;
                call.caller = Some((identity, permissions));
            }
            None if terms.is_public => {}
            None => return Err(self.auth.refusal("auth_token_missing")),
        }
        schema::check(&terms.schema, &mut call.arguments, call.audience)
    }

    fn check_settings(&self, settings: &Settings) -> Result<(), CallError> {
        let hint = match settings.errors.first() {
            Some(error) => self.project.shorten(error).to_string(),
            None if settings.policy.enabled => return Ok(()),
            None => "`mcp_server_enabled` is now false; set it to true to be served.".to_owned(),
        };
        Err(CallError::new(ErrorKind::SettingsInvalid, hint))
    }
}
