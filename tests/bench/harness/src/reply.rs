//! Checks that replies are real successes.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::request::Request;

/// The results in `lines`, which must answer each request once. An SDK may answer out of order.
pub fn results<'a>(
    requests: &[Request],
    lines: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<Value>> {
    let mut unanswered: HashSet<u64> = requests.iter().map(|request| request.id).collect();
    let mut results = Vec::with_capacity(requests.len());
    for line in lines {
        let (id, result) = success(line)?;
        ensure!(unanswered.remove(&id), "unexpected reply: {}", excerpt(line));
        results.push(result);
    }
    ensure!(unanswered.is_empty(), "{} requests got no reply", unanswered.len());
    Ok(results)
}

pub fn result(request: &Request, line: &[u8]) -> Result<Value> {
    let (id, result) = success(line)?;
    ensure!(id == request.id, "unexpected reply: {}", excerpt(line));
    Ok(result)
}

pub fn excerpt(line: &[u8]) -> String {
    String::from_utf8_lossy(line).trim_end().chars().take(500).collect()
}

/// The result of a reply, which must be neither a JSON-RPC error nor a tool's error.
pub fn successful_result(mut reply: Value) -> Result<Value> {
    ensure!(
        reply["result"].is_object() && reply["result"]["isError"] != true,
        "not a success: {}",
        excerpt(reply.to_string().as_bytes())
    );
    Ok(reply["result"].take())
}

fn success(line: &[u8]) -> Result<(u64, Value)> {
    let reply: Value =
        serde_json::from_slice(line).with_context(|| format!("not JSON: {}", excerpt(line)))?;
    let id = reply["id"].as_u64().with_context(|| format!("no id: {}", excerpt(line)))?;
    Ok((id, successful_result(reply)?))
}
