//! Handling one HTTP request: each check in its order, and then the call to the child.

use std::rc::Rc;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, ALLOW, CACHE_CONTROL, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::auth::{self, HttpCredentials};
use super::connections::Activity;
use super::nonces::{NonceRecord, NonceStatus};
use super::relay::CancelKey;
use super::request::{self, RelayRequest};
use super::response::{self, Refusal, Response, ResponseWriter};
use super::shared::{Bridge, Exposure, attribution};
use crate::bridge::http::{
    self, EVENT_STREAM, HEALTH_PATH, MAX_BODY_BYTES, MCP_PATH, RPC_PATH, header,
};
use crate::bridge::mcp_headers;
use crate::error::ErrorKind;
use crate::gates::rate_limit;
use crate::gates::token::Signer;
use crate::platform::clock::Moment;
use crate::platform::path::PathExt;
use crate::server::envelope::{self, Line, Message};
use crate::server::error::Error;
use crate::settings::Policy;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Rpc,
    Mcp,
    ChangeStream,
    /// A browser asks whether a page may call.
    Preflight,
}

/// One request, and what has been learned of it so far.
struct RequestContext<'a> {
    state: &'a Bridge,
    connection: &'a Activity,
    head: Parts,
    /// The registered client that it claims to come from.
    claimed_client: Option<String>,
    /// Set once the client is authenticated.
    token_signer: Option<Signer>,
    writer: ResponseWriter,
}

pub async fn handle(
    state: &Bridge,
    connection: &Activity,
    request: hyper::Request<Incoming>,
) -> Response {
    let (head, body) = request.into_parts();
    if head.uri.path() == HEALTH_PATH && matches!(head.method, Method::GET | Method::HEAD) {
        let has_valid_settings = state.refresh_settings().await.is_ok();
        return response::health(has_valid_settings && state.relay.is_child_answering.get());
    }
    let writer = ResponseWriter::default();
    let mut context = RequestContext {
        state,
        connection,
        head,
        claimed_client: None,
        token_signer: None,
        writer,
    };
    let mut response = match context.serve(body).await {
        Ok(response) => response,
        Err(mut refusal) => {
            state.record_refusal(refusal.cause, context.claimed_client.as_deref());
            if context.head.uri.path() == MCP_PATH {
                refusal.error.use_mcp_code();
            }
            context.writer.refuse(refusal)
        }
    };
    let is_options = context.head.method == Method::OPTIONS && response.status().is_success();
    if is_options || response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response::set_header(&mut response, ALLOW, context.allowed_methods());
    }
    response::set_header(&mut response, CACHE_CONTROL, "no-store");
    if let Some(page) = context.head.headers.get(ORIGIN)
        && context.check_origin().is_ok()
    {
        auth::add_cors_headers(page.clone(), response.headers_mut());
    }
    response
}

impl RequestContext<'_> {
    async fn serve(&mut self, body: Incoming) -> Result<Response, Refusal> {
        if self.state.exposure == Exposure::Loopback {
            auth::require_local_host(&self.head.headers, &self.state.host_name)?;
        }
        let route = self.route()?;
        let body = self.read_body(body).await?;
        self.state.refresh_settings().await?;
        // Against every client's list, and again once it is known whose list counts.
        self.check_origin()?;
        if route == Route::Preflight {
            return Ok(response::empty(StatusCode::NO_CONTENT));
        }
        self.authenticate(&body)?;
        self.check_origin()?;
        if self.token_signer.is_none() && !self.is_public(route, &body) {
            return Err(Refusal::unauthorized("auth_token_missing"));
        }
        match self.interpret_body(route, &body)? {
            Some(request) => self.call_child(request).await,
            None => Ok(response::empty(StatusCode::ACCEPTED)),
        }
    }

    fn route(&self) -> Result<Route, Refusal> {
        match (self.head.uri.path(), &self.head.method) {
            (RPC_PATH, &Method::POST) => Ok(Route::Rpc),
            (MCP_PATH, &Method::POST) => Ok(Route::Mcp),
            (MCP_PATH, &Method::GET) if self.has_handshake() && self.accepts_stream() => {
                Ok(Route::ChangeStream)
            }
            (RPC_PATH | MCP_PATH, &Method::OPTIONS) => Ok(Route::Preflight),
            (RPC_PATH | MCP_PATH | HEALTH_PATH, _) => Err(Refusal::wrong_http_method()),
            _ => Err(Refusal::no_such_path()),
        }
    }

    /// The `Allow` header for this path. It never lists a method that has just been refused.
    fn allowed_methods(&self) -> &'static str {
        match self.head.uri.path() {
            HEALTH_PATH => "GET, HEAD",
            MCP_PATH if self.has_handshake() && self.head.method != Method::GET => {
                "GET, POST, OPTIONS"
            }
            _ => "POST, OPTIONS",
        }
    }

    async fn read_body(&self, body: Incoming) -> Result<Bytes, Refusal> {
        match timeout(self.state.timeout, Limited::new(body, MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                Err(Refusal::body_too_large(MAX_BODY_BYTES))
            }
            Ok(Err(_)) | Err(_) => Err(Refusal::too_slow()),
        }
    }

    fn check_origin(&self) -> Result<(), Refusal> {
        let settings = self.state.settings();
        let clients = &settings.policy.clients;
        let headers = &self.head.headers;
        match &self.token_signer {
            Some(signer) => auth::require_listed(headers, clients.get(signer.client_id())),
            None => auth::require_listed(headers, clients.values()),
        }
    }

    /// Checks the credentials, if there are any, and sets the signers for their client.
    fn authenticate(&mut self, body: &[u8]) -> Result<(), Refusal> {
        let Some(credentials) = HttpCredentials::from_headers(&self.head.headers)? else {
            return Ok(());
        };
        let state = self.state;
        let settings = state.settings();
        let shared = state.shared_secret.as_ref();
        let client_id = credentials.claimed_client(shared, &settings.policy)?;
        self.claimed_client = Some(client_id.to_owned());
        // A token doesn't cover the body, so whoever saw it on the way could attach another.
        if matches!(credentials, HttpCredentials::Bearer(_)) && state.exposure == Exposure::Public {
            return Err(Refusal::unauthorized("auth_bearer_off_loopback"));
        }
        let now = Moment::now();
        let (token_signer, reply_signer) =
            credentials.verify(body, client_id, shared, &state.project, now)?;
        spend_nonce(state, &credentials, client_id, &settings.policy, now)?;
        self.token_signer = Some(token_signer);
        self.writer.signer = reply_signer;
        // The child knows only the client, which with a shared secret doesn't tell who called.
        if let (HttpCredentials::Signed(signed), Some(_)) = (&credentials, shared) {
            let event = attribution(Some(client_id))
                .event("bridge_kernel_request")
                .with("kernel_id", signed.kernel);
            if state.record(&event).is_err() {
                let hint = "The audit log in the bridge's --state-dir can't be written, and no \
                    call is served unrecorded.";
                return Err(Refusal::unavailable(ErrorKind::AuditUnavailable, hint));
            }
        }
        Ok(())
    }

    /// Whether the request may be served without credentials.
    fn is_public(&self, route: Route, body: &[u8]) -> bool {
        if route != Route::Mcp || !self.state.settings().policy.skillgate.bridge.public_metadata {
            return false;
        }
        match parse_message(body) {
            Ok(Message::Request(message)) => request::is_metadata(&message.method),
            Ok(Message::Notification { method, .. }) => request::is_metadata(&method),
            Ok(Message::Response) | Err(_) => false,
        }
    }

    /// The request for the child, or `None` for a message that gets no answer.
    ///
    /// A cancellation is carried out here.
    fn interpret_body(
        &mut self,
        route: Route,
        body: &[u8],
    ) -> Result<Option<RelayRequest>, Refusal> {
        if route == Route::ChangeStream {
            return Ok(Some(RelayRequest::change_stream()));
        }
        match parse_message(body) {
            Ok(Message::Request(request)) => {
                self.writer.request_id = Some(request.id.to_owned());
                match route {
                    Route::Rpc => RelayRequest::direct(&request, &self.head.headers).map(Some),
                    _ => RelayRequest::mcp(&request, &self.head.headers).map(Some),
                }
            }
            Ok(Message::Notification { method, params }) if method == "notifications/cancelled" => {
                let id = params.and_then(|params| envelope::member(params, "requestId"));
                if let Some(key) = self.cancel_key(id) {
                    self.state.relay.cancel_by_key(&key);
                }
                Ok(None)
            }
            Ok(Message::Notification { .. } | Message::Response) => Ok(None),
            Err((id, error)) => {
                self.writer.request_id = match id {
                    Some(id) => Some(id.to_owned()),
                    // JSON-RPC answers an unreadable id with null, and MCP leaves it out.
                    None if route == Route::Rpc => Some(RawValue::NULL.to_owned()),
                    None => None,
                };
                Err(error.into())
            }
        }
    }

    async fn call_child(&self, mut request: RelayRequest) -> Result<Response, Refusal> {
        if let Some(signer) = &self.token_signer {
            request.add_token(signer);
        }
        if !self.accepts_stream() {
            request.translator.progress_token = None;
        }
        let cancel_key = self.cancel_key(self.writer.request_id.as_deref());
        let line_limit = self.state.settings().policy.skillgate.limits.line_bytes;
        let client_id = self.token_signer.as_ref().map(Signer::client_id);
        let slot = Rc::new(self.state.slots.take(&request, client_id)?);
        self.connection.note_call(&slot);
        let call = self.state.relay.send(&mut request, slot, cancel_key, line_limit)?;
        let mut response = self.writer.respond(call, request.translator).await;
        if let Some(id) = &request.new_session_id {
            response::set_header(&mut response, http::SESSION_ID, id);
        }
        Ok(response)
    }

    /// Without a session, callers of one client can't be told apart, and cancel by hanging up.
    fn cancel_key(&self, request_id: Option<&RawValue>) -> Option<CancelKey> {
        Some(CancelKey {
            client_id: self.token_signer.as_ref()?.client_id().to_owned(),
            session: header(&self.head.headers, http::SESSION_ID)?.to_owned(),
            request_id: serde_json::from_str(request_id?.get()).ok()?,
        })
    }

    fn has_handshake(&self) -> bool {
        mcp_headers::revision(&self.head.headers).is_ok_and(|revision| !revision.is_stateless())
    }

    fn accepts_stream(&self) -> bool {
        header(&self.head.headers, ACCEPT.as_str())
            .is_some_and(|types| types.contains(EVENT_STREAM))
    }
}

/// Marks the nonce of `credentials` as used, and refuses one that already was.
fn spend_nonce(
    state: &Bridge,
    credentials: &HttpCredentials<'_>,
    client_id: &str,
    policy: &Policy,
    now: Moment,
) -> Result<(), Refusal> {
    // A timestamp that is ahead by the whole window stays in it for ten minutes.
    let capacity = rate_limit::most_calls_in_two_minutes(client_id, policy).saturating_mul(5);
    let record = NonceRecord::new(client_id, &credentials.nonce());
    match state.nonces.borrow_mut().spend(record, credentials.timestamp_ms(), capacity, now) {
        Ok(NonceStatus::Fresh) => Ok(()),
        Ok(NonceStatus::Replayed) => Err(Refusal::unauthorized("auth_replay")),
        Ok(NonceStatus::Full(wait)) => Err(Refusal::too_many_nonces(wait)),
        Err(error) => {
            let folder = state.project.state_dir.text();
            tracing::error!("a nonce can't be written to {folder} (--state-dir): {error}");
            let hint = "The bridge can't write to its --state-dir, and so can't rule out a replay.";
            Err(Refusal::unavailable(ErrorKind::NoncesUnavailable, hint))
        }
    }
}

/// The one message in `body`, or an error and the request id if that could be read.
fn parse_message(body: &[u8]) -> Result<Message<'_>, (Option<&RawValue>, Error)> {
    match envelope::line(body.trim_ascii()) {
        Ok(Line::Single(text)) => envelope::message(text),
        Ok(Line::Batch(_)) => Err((None, Error::invalid_request("Send one message a request."))),
        Err(error) => Err((None, error)),
    }
}
