//! Which method does what.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::encode::{self, Caching, Form};
use super::envelope::Request;
use super::error::{Error, INVALID_PARAMS};
use super::params::Params;
use super::{Company, Pending, Session, introduction};
use crate::error::{CallError, ErrorClass, ErrorKind};
use crate::gates::token::Credentials;
use crate::gates::{Audience, Call, Identity};
use crate::handlers::mcp::{self, View};
use crate::handlers::{self, Answer, Handler};
use crate::platform::clock::Moment;
use crate::protocol::revision::Revision;
use crate::util::text::quote;

/// What revisions with a handshake answer for a resource that doesn't exist.
const RESOURCE_NOT_FOUND: i32 = -32002;

#[derive(Clone, Copy)]
enum Method {
    Direct(&'static Handler),
    CallTool,
    View(&'static View),
    Open(Open),
    Listen,
    Subscribe,
    Unsubscribe,
}

/// The methods that pass no gate.
#[derive(Clone, Copy)]
enum Open {
    Initialize,
    Discover,
    Ping,
    ListTools,
}

/// One request being answered.
struct Exchange<'a> {
    id: &'a RawValue,
    revision: Revision,
    company: Company,
    out: &'a mut Vec<u8>,
    now: Moment,
}

impl Method {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "tools/call" => Self::CallTool,
            "initialize" => Self::Open(Open::Initialize),
            "server/discover" => Self::Open(Open::Discover),
            "ping" => Self::Open(Open::Ping),
            "tools/list" => Self::Open(Open::ListTools),
            "subscriptions/listen" => Self::Listen,
            "resources/subscribe" => Self::Subscribe,
            "resources/unsubscribe" => Self::Unsubscribe,
            _ => handlers::find(name)
                .map(Self::Direct)
                .or_else(|| mcp::find(name).map(Self::View))?,
        })
    }
}

impl Exchange<'_> {
    fn answer(&mut self, body: Value, caching: Caching) {
        encode::result(self.out, self.id, body, self.revision, caching);
    }

    fn require_alone(&self, what: &str) -> Result<(), Error> {
        if self.company == Company::Alone {
            return Ok(());
        }
        Err(Error::invalid_request(format!("{what} can't be part of a batch. Send it alone.")))
    }
}

impl Session {
    pub(super) fn dispatch(
        &mut self,
        request: &Request<'_>,
        company: Company,
        out: &mut Vec<u8>,
        now: Moment,
    ) -> Result<(), Error> {
        let method = Method::named(&request.method)
            .ok_or_else(|| Error::method_not_found(&request.method))?;
        if company == Company::FullBatch {
            return Err(Error::invalid_request(
                "The batch's replies are too large. Send this alone.",
            ));
        }
        let params = Params::parse(request.params)?;
        let revision =
            params.revision.or(self.negotiated).unwrap_or(Revision::NEWEST_WITH_HANDSHAKE);
        let mut exchange = Exchange { id: request.id, revision, company, out, now };
        if revision.is_stateless() {
            exchange.require_alone("A stateless request")?;
        }
        self.named = params.revision.or(self.named);
        match method {
            Method::Direct(handler) => {
                self.call(handler, params, None, Form::Direct, &mut exchange)
            }
            Method::CallTool => self.call_tool(params, &mut exchange),
            Method::View(view) => self.show(view, params, &mut exchange),
            Method::Open(open) => self.introduce(open, &params, &mut exchange),
            Method::Listen => self.listen(params, &mut exchange),
            Method::Subscribe => self.subscribe(params, &mut exchange),
            Method::Unsubscribe => self.unsubscribe(params, &mut exchange),
        }
    }

    fn introduce(
        &mut self,
        open: Open,
        params: &Params,
        exchange: &mut Exchange<'_>,
    ) -> Result<(), Error> {
        let identity = self.service.identify(&params.credentials, exchange.now);
        let permissions = self.service.permissions(&identity);
        let instructions = || mcp::instructions(self.service.context(), permissions);
        match open {
            Open::Ping => exchange.answer(json!({}), Caching::Unstated),
            Open::ListTools => exchange.answer(introduction::tools(permissions), Caching::Private),
            Open::Discover => {
                // Only the stateless revision has this method, whatever was negotiated.
                exchange.revision = Revision::NEWEST;
                exchange.answer(introduction::discovery(&instructions()), Caching::Private);
            }
            Open::Initialize => {
                exchange.require_alone("`initialize`")?;
                let wanted = params.fields.get("protocolVersion").and_then(Value::as_str);
                exchange.revision = Revision::negotiate(wanted);
                let body = introduction::handshake(exchange.revision, &instructions());
                exchange.answer(body, Caching::Unstated);
                (self.negotiated, self.named) = (Some(exchange.revision), Some(exchange.revision));
                self.subscriptions.begin_session(identity, exchange.now);
            }
        }
        Ok(())
    }

    fn call_tool(&mut self, mut params: Params, exchange: &mut Exchange<'_>) -> Result<(), Error> {
        let name = params.fields.get("name").and_then(Value::as_str);
        let name = name.ok_or_else(|| Error::invalid_params("name", "must name a tool"))?;
        let handler = handlers::find(name).ok_or_else(|| {
            Error::invalid_params("name", format!("there is no tool `{}`", quote(name)))
        })?;
        let arguments =
            params.fields.swap_remove("arguments").filter(|arguments| !arguments.is_null());
        let arguments = Some(arguments.unwrap_or_else(|| json!({})));
        self.call(handler, params, arguments, Form::Tool(exchange.revision), exchange)
    }

    fn call(
        &mut self,
        handler: &'static Handler,
        mut params: Params,
        arguments: Option<Value>,
        form: Form,
        exchange: &mut Exchange<'_>,
    ) -> Result<(), Error> {
        let progress_token = params.progress_token.take();
        let audience =
            if matches!(form, Form::Direct) { Audience::Program } else { Audience::Model };
        let mut call = params.into_call(arguments, audience);
        if handler.may_wait {
            exchange.require_alone(handler.name())?;
            // A stateless client may use an id again once it is answered.
            call.retry_id =
                (!exchange.revision.is_stateless()).then(|| exchange.id.get().to_owned());
        }
        match self.service.call(&handler.operation, call, exchange.now) {
            Ok(Answer::Reply(reply)) => {
                encode::outcome(exchange.out, exchange.id, form, Ok(&reply));
            }
            Ok(Answer::View(body)) => exchange.answer(body, Caching::Unstated),
            Ok(Answer::Pending(ticket)) => {
                self.pending.push(Pending {
                    ticket,
                    id: exchange.id.to_owned(),
                    form,
                    progress_token,
                });
            }
            Err(failure) => encode::outcome(exchange.out, exchange.id, form, Err(&failure)),
        }
        Ok(())
    }

    fn show(
        &mut self,
        view: &'static View,
        params: Params,
        exchange: &mut Exchange<'_>,
    ) -> Result<(), Error> {
        let call = params.into_call(None, Audience::Program);
        let has_token = !matches!(call.credentials, Credentials::None);
        let uri = call.arguments["uri"].as_str().map(str::to_owned);
        let caching = if view.is_cacheable { Caching::Private } else { Caching::Unstated };
        let outcome =
            self.service.call(view.operation(&call.arguments), without_empty(call), exchange.now);
        // Hosts ask for lists whatever they may read, and drop a server that answers with an error.
        let may_not_read = |failure: &CallError| {
            failure.kind == ErrorKind::NotPermitted
                || (failure.kind == ErrorKind::NotIdentified && !has_token)
        };
        match (outcome, view.list_key) {
            (Ok(answer), _) => exchange.answer(answer.into_view(), caching),
            (Err(failure), Some(key)) if may_not_read(&failure) => {
                exchange.answer(json!({key: []}), caching);
            }
            (Err(failure), _) => {
                let is_read = view.name() == "resources/read" && !exchange.revision.is_stateless();
                let mut error =
                    Error::mcp(&failure, if is_read { RESOURCE_NOT_FOUND } else { INVALID_PARAMS });
                if let Some(uri) = uri.filter(|_| failure.class() == ErrorClass::NotFound) {
                    error.data["uri"] = crate::util::redact::text(&uri).into();
                }
                return Err(error);
            }
        }
        Ok(())
    }

    fn listen(&mut self, params: Params, exchange: &mut Exchange<'_>) -> Result<(), Error> {
        exchange.require_alone("`subscriptions/listen`")?;
        let (identity, params) = self.admit(&mcp::changes::LISTEN, params, exchange.now)?;
        let Exchange { id, out, now, .. } = exchange;
        self.subscriptions.listen(
            id,
            identity,
            &params["notifications"],
            &mut self.service,
            out,
            *now,
        )
    }

    fn subscribe(&mut self, params: Params, exchange: &mut Exchange<'_>) -> Result<(), Error> {
        let (identity, params) = self.admit(&mcp::changes::SUBSCRIBE, params, exchange.now)?;
        let uri = params["uri"].as_str().unwrap_or_default();
        self.subscriptions.subscribe(identity, uri, &mut self.service, exchange.now)?;
        exchange.answer(json!({}), Caching::Unstated);
        Ok(())
    }

    fn unsubscribe(&mut self, params: Params, exchange: &mut Exchange<'_>) -> Result<(), Error> {
        let (_, params) = self.admit(&mcp::changes::UNSUBSCRIBE, params, exchange.now)?;
        self.subscriptions.unsubscribe(params["uri"].as_str().unwrap_or_default());
        exchange.answer(json!({}), Caching::Unstated);
        Ok(())
    }

    /// Passes a subscription through the gates, and returns whose it is and its checked params.
    fn admit(
        &mut self,
        operation: &'static handlers::Operation,
        params: Params,
        now: Moment,
    ) -> Result<(Identity, Value), Error> {
        let (answer, identity) =
            (self.service.call_as(operation, params.into_call(None, Audience::Program), now))
                .map_err(|failure| Error::mcp(&failure, INVALID_PARAMS))?;
        Ok((identity, answer.into_view()))
    }
}

/// Some hosts write an optional field that they have no value for as `null` or `""`.
fn without_empty(mut call: Call) -> Call {
    if let Value::Object(fields) = &mut call.arguments {
        fields.retain(|name, value| !value.is_null() && (name != "cursor" || *value != ""));
        if let Some(Value::Object(arguments)) = fields.get_mut("arguments") {
            arguments.retain(|_, value| !value.is_null());
        }
    }
    call
}
