//! The params that several MCP methods share.

use serde::Deserialize;

#[derive(Deserialize)]
pub struct ListParams {
    pub cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct UriParams {
    pub uri: String,
    pub cursor: Option<String>,
}
