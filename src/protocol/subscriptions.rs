//! Who is told of changes: the client of a handshake, and each `subscriptions/listen`.

use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::encode::{self, Caching};
use super::envelope;
use super::error::Error;
use crate::document;
use crate::gates::Identity;
use crate::handlers::mcp::changes::{Change, List, MAX_RESOURCES, Watch};
use crate::platform::clock::Moment;
use crate::protocol::revision::Revision;
use crate::service::Service;
use crate::transport::Output;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
const MAX_LISTENERS: usize = 256;
/// By all streams together, since an edit to any skill has each of them read again.
const MAX_FOLLOWED: usize = 4_096;
pub const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
pub const ID_KEY: &str = "io.modelcontextprotocol/subscriptionId";
/// Each list with its key in a filter and its notification.
pub const LISTS: [(List, &str, &str); 3] = [
    (List::Tools, "toolsListChanged", "notifications/tools/list_changed"),
    (List::Prompts, "promptsListChanged", "notifications/prompts/list_changed"),
    (List::Resources, "resourcesListChanged", "notifications/resources/list_changed"),
];

#[derive(Default)]
pub struct Subscriptions {
    session: Option<Watch>,
    listeners: Vec<(Box<RawValue>, Watch)>,
    next_look: Duration,
}

impl Subscriptions {
    /// The first look waits for the next turn. Scanning the catalog straight after the reply would
    /// keep a client on the same core from reading it.
    pub fn begin_session(&mut self, identity: Identity, now: Moment) {
        self.session = Some(Watch::new(identity, LISTS.map(|(list, ..)| list).into()));
        self.next_look = now.monotonic + LOOK_INTERVAL;
    }

    /// Takes the session's first look before it is served anything that could then change.
    pub fn begin_turn(&mut self, service: &mut Service, now: Moment) {
        if let Some(watch) = self.session.as_mut().filter(|watch| watch.lacks_first_look()) {
            service.changes(watch, now);
        }
    }

    pub fn subscribe(
        &mut self,
        identity: Identity,
        uri: &str,
        service: &mut Service,
        now: Moment,
    ) -> Result<(), Error> {
        let watch = self.session.get_or_insert_with(|| Watch::new(identity.clone(), Vec::new()));
        watch.identity = identity;
        if !service.follow(watch, uri, now) {
            return Err(Error::invalid_params(
                "uri",
                format!("at most {MAX_RESOURCES} can be followed"),
            ));
        }
        Ok(())
    }

    pub fn unsubscribe(&mut self, uri: &str) {
        if let Some(watch) = &mut self.session {
            watch.forget(uri);
        }
    }

    /// Opens a stream, and writes its acknowledgement.
    pub fn listen(
        &mut self,
        id: &RawValue,
        identity: Identity,
        filter: &Value,
        service: &mut Service,
        out: &mut Vec<u8>,
        now: Moment,
    ) -> Result<(), Error> {
        if self.listeners.len() == MAX_LISTENERS {
            return Err(Error::invalid_request(format!(
                "{MAX_LISTENERS} streams are open. Cancel one."
            )));
        }
        let mut uris = document::names(&filter["resourceSubscriptions"]);
        let followed: usize = self.listeners.iter().map(|(_, watch)| watch.followed()).sum();
        if followed + uris.len() > MAX_FOLLOWED {
            let reason = format!("all streams together may follow {MAX_FOLLOWED}");
            return Err(Error::invalid_params("resourceSubscriptions", reason));
        }
        let wanted = LISTS.iter().filter(|(_, key, _)| filter[key] == true);
        let mut accepted: Map<_, _> =
            wanted.clone().map(|(_, key, _)| ((*key).into(), true.into())).collect();
        let mut watch = Watch::new(identity, wanted.map(|(list, ..)| *list).collect());
        service.changes(&mut watch, now);
        uris.retain(|uri| service.follow(&mut watch, uri, now));
        if !uris.is_empty() {
            accepted.insert("resourceSubscriptions".to_owned(), uris.into());
        }
        let params = json!({"_meta": meta(id), "notifications": accepted});
        encode::notification(out, ACKNOWLEDGED, &params);
        self.listeners.push((id.to_owned(), watch));
        Ok(())
    }

    pub fn cancel(&mut self, id: &RawValue) {
        self.listeners.retain(|(known, _)| !envelope::is_same_id(known, id));
    }

    /// Ends every stream with its result.
    pub fn close(&mut self, out: &mut Vec<u8>) {
        self.session = None;
        for (id, _) in self.listeners.drain(..) {
            end(&id, out);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        (self.session.is_some() || !self.listeners.is_empty()).then_some(self.next_look)
    }

    /// Writes a notification for each change, if it is time to look for some.
    pub fn notify(&mut self, service: &mut Service, output: &mut Output, now: Moment) {
        if self.deadline().is_none_or(|deadline| now.monotonic < deadline) {
            return;
        }
        self.next_look = now.monotonic + LOOK_INTERVAL;
        if output.is_full() {
            return;
        }
        service.begin_turn(now);
        for (id, _) in
            self.listeners.extract_if(.., |(_, watch)| service.has_lapsed(&watch.identity, now))
        {
            end(&id, &mut output.bytes);
        }
        let listeners = self.listeners.iter_mut().map(|(id, watch)| (Some(&**id), watch));
        for (id, watch) in self.session.iter_mut().map(|watch| (None, watch)).chain(listeners) {
            for change in service.changes(watch, now) {
                let (method, mut params) = match change {
                    Change::List(list) => (LISTS[list as usize].2, json!({})),
                    Change::Resource(uri) => {
                        ("notifications/resources/updated", json!({"uri": uri}))
                    }
                };
                if let Some(id) = id {
                    params["_meta"] = meta(id);
                }
                encode::notification(&mut output.bytes, method, &params);
                output.bytes.push(b'\n');
            }
        }
    }
}

fn end(id: &RawValue, out: &mut Vec<u8>) {
    encode::result(out, id, json!({"_meta": meta(id)}), Revision::NEWEST, Caching::Unstated);
    out.push(b'\n');
}

fn meta(id: &RawValue) -> Value {
    json!({ID_KEY: id})
}
