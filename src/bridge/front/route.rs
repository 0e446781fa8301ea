//! The way of one HTTP request: each check in its order, and then the child.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ACCEPT, CACHE_CONTROL, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::identity::Proof;
use super::nonces::{Use, Verdict};
use super::order::{self, Order, Purpose};
use super::refusal::Refusal;
use super::relay::Label;
use super::reply::{self, Addressee, Response};
use super::{Front, Reach, origin, tally};
use crate::bridge::{EVENT_STREAM, MAX_BODY_BYTES, MCP_PATH, RPC_PATH, header, mirror};
use crate::error::ErrorKind;
use crate::gates::rate_limit;
use crate::gates::token::Signer;
use crate::platform::clock::Moment;
use crate::platform::random;
use crate::protocol::envelope::{self, Line, Message};
use crate::protocol::error::Error;
use crate::settings::Policy;

/// A random name given at the handshake. It keeps callers' request ids apart, and is not stored.
const SESSION: &str = "mcp-session-id";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Rpc,
    Mcp,
    Changes,
    Preflight,
}

/// One request, and what has been learned of it so far.
struct Visit<'a> {
    front: &'a Front,
    head: Parts,
    /// The registered client that it claims to be.
    claimed: Option<String>,
    /// Set once the claim is proved.
    signer: Option<Signer>,
    addressee: Addressee,
}

pub async fn answer(front: &Front, request: hyper::Request<Incoming>) -> Response {
    let (head, body) = request.into_parts();
    if head.uri.path() == "/healthz" && matches!(head.method, Method::GET | Method::HEAD) {
        return if front.relay.has_child.get() && refresh_settings(front).is_ok() {
            reply::health(StatusCode::OK, "ok")
        } else {
            reply::health(StatusCode::SERVICE_UNAVAILABLE, "unavailable")
        };
    }
    let mut visit =
        Visit { front, head, claimed: None, signer: None, addressee: Addressee::default() };
    let mut response = visit.serve(body).await.unwrap_or_else(|refusal| {
        front.note_refusal(refusal.cause, visit.claimed.as_deref());
        visit.addressee.refuse(refusal)
    });
    reply::set(&mut response, CACHE_CONTROL, "no-store");
    if let Some(page) = visit.head.headers.get(ORIGIN)
        && visit.check_origin().is_ok()
    {
        origin::allow(page.clone(), response.headers_mut());
    }
    response
}

impl Visit<'_> {
    async fn serve(&mut self, body: Incoming) -> Result<Response, Refusal> {
        if self.front.reach == Reach::Loopback {
            origin::require_local_host(&self.head.headers)?;
        }
        let route = self.route()?;
        let body = self.read(body).await?;
        refresh_settings(self.front)?;
        // Against every client's list, and again once it is known whose list counts.
        self.check_origin()?;
        if route == Route::Preflight {
            return Ok(reply::empty(StatusCode::NO_CONTENT));
        }
        self.identify(&body)?;
        self.check_origin()?;
        if self.signer.is_none() && !self.is_public(route, &body) {
            return Err(Refusal::unauthorized("auth_token_missing"));
        }
        match self.order(route, &body)? {
            Some(order) => self.relay(order).await,
            None => Ok(reply::empty(StatusCode::ACCEPTED)),
        }
    }

    fn route(&self) -> Result<Route, Refusal> {
        let has_handshake =
            || mirror::revision(&self.head.headers).is_ok_and(|revision| !revision.is_stateless());
        match (self.head.uri.path(), &self.head.method) {
            (RPC_PATH, &Method::POST) => Ok(Route::Rpc),
            (MCP_PATH, &Method::POST) => Ok(Route::Mcp),
            (MCP_PATH, &Method::GET) if has_handshake() && self.takes_stream() => {
                Ok(Route::Changes)
            }
            (RPC_PATH | MCP_PATH, &Method::OPTIONS) => Ok(Route::Preflight),
            (RPC_PATH | MCP_PATH, _) => Err(Refusal::wrong_verb()),
            _ => Err(Refusal::no_such_path()),
        }
    }

    async fn read(&self, body: Incoming) -> Result<Bytes, Refusal> {
        match timeout(self.front.patience, Limited::new(body, MAX_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                Err(Refusal::too_large(MAX_BODY_BYTES))
            }
            Ok(Err(_)) | Err(_) => Err(Refusal::too_slow()),
        }
    }

    fn check_origin(&self) -> Result<(), Refusal> {
        let service = self.front.service.borrow();
        let (clients, headers) = (&service.settings().policy.clients, &self.head.headers);
        match &self.signer {
            Some(signer) => origin::require_listed(headers, clients.get(signer.client_id())),
            None => origin::require_listed(headers, clients.values()),
        }
    }

    fn identify(&mut self, body: &[u8]) -> Result<(), Refusal> {
        let Some(proof) = Proof::find(&self.head.headers)? else { return Ok(()) };
        let (front, now) = (self.front, Moment::now());
        let (mut service, shared) = (front.service.borrow_mut(), front.shared_secret.as_ref());
        let policy = &service.settings().policy;
        let client_id = self.claimed.insert(proof.client(shared, policy)?.to_owned());
        // A token doesn't cover the body, so whoever saw it on the way could attach another.
        if matches!(proof, Proof::Bearer(_)) && front.reach == Reach::Public {
            return Err(Refusal::unauthorized("auth_bearer_off_loopback"));
        }
        let caller = proof.verify(body, client_id, shared, service.project(), now)?;
        spend(front, &proof, client_id, policy, now)?;
        (self.signer, self.addressee.seal) = (Some(caller.signer), caller.seal);
        // The child knows only the client, which with a shared secret doesn't tell who called.
        if let (Proof::Signed(signed), Some(_)) = (&proof, shared) {
            let event = tally::attribution(Some(client_id)).event("bridge_kernel_request");
            service.record(&event.with("kernel_id", signed.kernel), now).map_err(|_| {
                Refusal::unavailable(ErrorKind::AuditUnavailable, "No call is served unrecorded.")
            })?;
        }
        Ok(())
    }

    fn is_public(&self, route: Route, body: &[u8]) -> bool {
        let is_metadata = || match parse(body) {
            Ok(Message::Request(request)) => order::is_metadata(&request.method),
            Ok(Message::Notification { method, .. }) => order::is_metadata(&method),
            Ok(Message::Response) | Err(_) => false,
        };
        let is_open =
            self.front.service.borrow().settings().policy.skillgate.bridge.public_metadata;
        is_open && route == Route::Mcp && is_metadata()
    }

    /// What to ask of the child, unless the body is a message that gets no answer.
    fn order(&mut self, route: Route, body: &[u8]) -> Result<Option<Order>, Refusal> {
        if route == Route::Changes {
            return Ok(Some(Order::changes()));
        }
        let message = parse(body).map_err(|(id, error)| {
            let unknown = (route == Route::Rpc).then_some(RawValue::NULL);
            self.addressee.request_id = id.or(unknown).map(RawValue::to_owned);
            error
        })?;
        match message {
            Message::Request(request) => {
                self.addressee.request_id = Some(request.id.to_owned());
                match route {
                    Route::Rpc => Order::direct(&request).map(Some),
                    _ => Order::mcp(&request, &self.head.headers).map(Some),
                }
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let id = params.and_then(|params| envelope::member(params, "requestId"));
                if let Some(label) = self.label(id) {
                    self.front.relay.cancel_labelled(&label);
                }
                Ok(None)
            }
            Message::Notification { .. } | Message::Response => Ok(None),
        }
    }

    async fn relay(&self, mut order: Order) -> Result<Response, Refusal> {
        if let Some(signer) = &self.signer {
            order.sign(signer);
        }
        if !self.takes_stream() {
            order.form.progress_token = None;
        }
        let label = self.label(self.addressee.request_id.as_deref());
        let line_limit = self.front.service.borrow().settings().policy.skillgate.limits.line_bytes;
        let call = self.front.relay.send(&mut order, label, line_limit)?;
        let is_handshake = matches!(order.form.purpose, Purpose::Handshake(_));
        let mut response = self.addressee.answer(call, order.form).await;
        if is_handshake {
            reply::set(&mut response, SESSION, &random::hex(16));
        }
        Ok(response)
    }

    /// Without a session, callers of one client can't be told apart, and cancel by hanging up.
    fn label(&self, request_id: Option<&RawValue>) -> Option<Label> {
        Some(Label {
            client_id: self.signer.as_ref()?.client_id().to_owned(),
            session: header(&self.head.headers, SESSION)?.to_owned(),
            request_id: serde_json::from_str(request_id?.get()).ok()?,
        })
    }

    fn takes_stream(&self) -> bool {
        header(&self.head.headers, ACCEPT.as_str())
            .is_some_and(|types| types.contains(EVENT_STREAM))
    }
}

/// Catches up with the settings. While they are broken, nobody can be told from a stranger.
fn refresh_settings(front: &Front) -> Result<(), Refusal> {
    let mut service = front.service.borrow_mut();
    service.begin_turn(Moment::now());
    if service.settings().errors.is_empty() && service.settings().policy.enabled {
        return Ok(());
    }
    let hint = "The project's settings are broken, or switch the server off. Tell its operator.";
    Err(Refusal::unavailable(ErrorKind::SettingsInvalid, hint))
}

fn spend(
    front: &Front,
    proof: &Proof<'_>,
    client_id: &str,
    policy: &Policy,
    now: Moment,
) -> Result<(), Refusal> {
    // A timestamp that is ahead by the whole window stays in it for ten minutes.
    let capacity = rate_limit::most_calls_in_two_minutes(client_id, policy).saturating_mul(5);
    let used = Use::new(client_id, &proof.nonce());
    match front.nonces.borrow_mut().spend(used, proof.timestamp_ms(), capacity, now) {
        Ok(Verdict::Fresh) => Ok(()),
        Ok(Verdict::Replayed) => Err(Refusal::unauthorized("auth_replay")),
        Ok(Verdict::Full(wait)) => Err(Refusal::too_many_nonces(wait)),
        Err(error) => {
            tracing::error!("a nonce can't be written to the state folder: {error}");
            Err(Refusal::unavailable(
                ErrorKind::NoncesUnavailable,
                "The bridge can't rule out a replay.",
            ))
        }
    }
}

fn parse(body: &[u8]) -> Result<Message<'_>, (Option<&RawValue>, Error)> {
    match envelope::line(body.trim_ascii()).map_err(|error| (None, error))? {
        Line::Single(text) => envelope::message(text),
        Line::Batch(_) => Err((None, Error::invalid_request("Send one message a request."))),
    }
}
