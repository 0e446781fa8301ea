//! Reading the messages of one response, each only once its signature is checked.

use std::io::Read;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::{Buf, Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, RETRY_AFTER};
use hyper::{Response, StatusCode};

use super::error::TransportError;
use crate::bridge::http::{EVENT_STREAM, header};
use crate::bridge::signature::{MessageSigner, SIGNATURE, SIGNATURE_COMMENT};
use crate::server::framing::{Frame, Framer};

const MAX_MESSAGE_BYTES: usize = 64 << 20;

pub struct ReplyReader {
    body: Incoming,
    signer: MessageSigner,
    /// The signature that the next message must have.
    signature: Vec<u8>,
    /// `None` if the body is a single message.
    events: Option<Framer>,
}

impl ReplyReader {
    pub fn new(
        response: Response<Incoming>,
        signer: MessageSigner,
    ) -> Result<Self, TransportError> {
        let (head, body) = response.into_parts();
        let signature = header(&head.headers, SIGNATURE).unwrap_or_default();
        if signature.is_empty() && head.status == StatusCode::TOO_MANY_REQUESTS {
            let retry_after = header(&head.headers, RETRY_AFTER.as_str()).unwrap_or_default();
            let seconds: u16 = retry_after.parse().unwrap_or(1);
            return Err(TransportError::TooManyRequests(Duration::from_secs(seconds.into())));
        }
        if signature.is_empty() && !head.status.is_success() {
            return Err(TransportError::Status(head.status));
        }
        let content_type = header(&head.headers, CONTENT_TYPE.as_str()).unwrap_or_default();
        let events =
            if content_type.starts_with(EVENT_STREAM) { Some(Framer::default()) } else { None };
        Ok(Self { body, signer, signature: signature.into(), events })
    }

    /// The next message. Don't ask again after a response.
    pub async fn next(&mut self) -> Result<Bytes, TransportError> {
        let message = if let Some(framer) = &mut self.events {
            next_event(framer, &mut self.body, &mut self.signature).await?
        } else {
            let body = Limited::new(&mut self.body, MAX_MESSAGE_BYTES).collect().await;
            body.map_err(|error| TransportError::network(&*error))?.to_bytes()
        };
        let is_genuine =
            self.signer.sign_reply(&message).matches(&std::mem::take(&mut self.signature));
        if is_genuine { Ok(message) } else { Err(TransportError::Unverified) }
    }
}

/// The next event's data, with its signature put in `signature`.
///
/// The bridge writes each event as one `data` line, so no more of the format is needed.
async fn next_event(
    framer: &mut Framer,
    body: &mut Incoming,
    signature: &mut Vec<u8>,
) -> Result<Bytes, TransportError> {
    loop {
        while let Some(frame) = framer.next_frame(MAX_MESSAGE_BYTES) {
            let Frame::Line(line) = frame else { return Err(TransportError::Unverified) };
            if let Some(digits) = line.strip_prefix(SIGNATURE_COMMENT.as_bytes()) {
                digits.clone_into(signature);
            } else if let Some(message) = line.strip_prefix(b"data: ") {
                return Ok(Bytes::copy_from_slice(message));
            }
        }
        let frame = body
            .frame()
            .await
            .ok_or(TransportError::EndedEarly)?
            .map_err(|error| TransportError::network(&error))?;
        let mut chunk = frame.into_data().unwrap_or_default().reader();
        while framer.fill(|buffer| chunk.read(buffer)).is_ok_and(|count| count > 0) {}
    }
}
