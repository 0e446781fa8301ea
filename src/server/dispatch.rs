//! From a request to what must be done for it: which method, in which dialect, with what arguments.

use serde_json::{Value, json};

use super::encode::{ReplyTo, Route};
use super::envelope::Request;
use super::error::Error;
use super::inbox::BatchPosition;
use super::params::Params;
use crate::gates::token::Credentials;
use crate::gates::{Audience, Call};
use crate::handlers::mcp::Revision;
use crate::handlers::registry::{self, LISTEN, Method, Role};
use crate::util::text::quote;

pub enum MethodName {
    Ungated(UngatedMethod),
    CallTool,
    Registered(&'static Method),
}

/// The methods that pass no gate.
#[derive(Clone, Copy)]
pub enum UngatedMethod {
    Initialize,
    Discover,
    Ping,
    ListTools,
}

/// A request for the service.
pub struct GatedCall {
    pub call: Call,
    pub reply_to: ReplyTo,
}

impl MethodName {
    pub fn parse(name: &str) -> Result<Self, Error> {
        Ok(match name {
            "tools/call" => Self::CallTool,
            "initialize" => Self::Ungated(UngatedMethod::Initialize),
            "server/discover" => Self::Ungated(UngatedMethod::Discover),
            "ping" => Self::Ungated(UngatedMethod::Ping),
            "tools/list" => Self::Ungated(UngatedMethod::ListTools),
            _ => {
                Self::Registered(registry::find(name).ok_or_else(|| Error::method_not_found(name))?)
            }
        })
    }
}

impl GatedCall {
    /// The call that `tools/call` asks for.
    pub fn of_tool(
        request: &Request<'_>,
        mut params: Params,
        revision: Revision,
    ) -> Result<Self, Error> {
        let name = params.fields.get("name").and_then(Value::as_str);
        let name = name.ok_or_else(|| Error::invalid_params("name", "must name a tool"))?;
        let for_hook = Some(&registry::SUGGEST).filter(|method| method.spec.name == name);
        let method = registry::find_tool(name).or(for_hook).ok_or_else(|| {
            Error::invalid_params("name", format!("there is no tool `{}`", quote(name)))
        })?;
        let arguments = match params.fields.swap_remove("arguments") {
            None | Some(Value::Null) => json!({}),
            Some(arguments) => arguments,
        };
        Ok(Self::new(request, method, Route::ToolCall, params, arguments, revision))
    }

    /// The call of a method whose params are its arguments.
    pub fn of_method(
        request: &Request<'_>,
        method: &'static Method,
        mut params: Params,
        revision: Revision,
    ) -> Self {
        let mut arguments = Value::Object(std::mem::take(&mut params.fields));
        let route = if let Role::Tool(_) = method.role {
            Route::Direct
        } else {
            let has_token = !matches!(params.credentials, Credentials::None);
            Route::McpMethod { has_token, uri: arguments["uri"].as_str().map(str::to_owned) }
        };
        if matches!(method.role, Role::List(_) | Role::CacheableRead | Role::Read) {
            drop_empty_fields(&mut arguments);
        }
        Self::new(request, method, route, params, arguments, revision)
    }

    /// Refuses a call in a batch if its response may not come at once.
    pub fn check_batch_position(&self, position: BatchPosition) -> Result<(), Error> {
        let method = self.reply_to.method;
        if method.may_finish_late() {
            return require_alone(position, method.spec.name);
        }
        if method.spec.name == LISTEN {
            return require_alone(position, "`subscriptions/listen`");
        }
        Ok(())
    }

    fn new(
        request: &Request<'_>,
        method: &'static Method,
        route: Route,
        params: Params,
        arguments: Value,
        revision: Revision,
    ) -> Self {
        // Without a handshake, the question takes the place of a tool's result.
        let can_ask = params.can_ask == Some(true)
            && (!revision.is_stateless() || matches!(route, Route::ToolCall));
        let Params { credentials, session_id, progress_token, host_name, trace, .. } = params;
        let audience =
            if matches!(route, Route::ToolCall) { Audience::Model } else { Audience::Program };
        let mut call =
            Call { credentials, session_id, arguments, audience, retry_id: None, host_name, trace };
        // A stateless client may use an id again once it is answered.
        if method.may_finish_late() && !revision.is_stateless() {
            call.retry_id = Some(request.id.get().to_owned());
        }
        Self {
            call,
            reply_to: ReplyTo {
                id: request.id.to_owned(),
                method,
                route,
                revision,
                progress_token,
                can_ask,
            },
        }
    }
}

pub fn require_alone(position: BatchPosition, what: &str) -> Result<(), Error> {
    if position == BatchPosition::Alone {
        return Ok(());
    }
    Err(Error::invalid_request(format!("{what} can't be part of a batch. Send it alone.")))
}

/// Some hosts write an optional field that they have no value for as `null` or `""`.
fn drop_empty_fields(params: &mut Value) {
    let Value::Object(fields) = params else { return };
    fields.retain(|name, value| !value.is_null() && (name != "cursor" || *value != ""));
    if let Some(Value::Object(arguments)) = fields.get_mut("arguments") {
        arguments.retain(|_, value| !value.is_null());
    }
}
