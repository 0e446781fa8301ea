//! A server on the official Rust SDK with one tool and no gates.
//!
//! Usage: `rmcp-server PAYLOAD`, where the file holds the result of `get_skill`.

use std::error::Error;
use std::sync::LazyLock;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{ErrorData, ServiceExt, schemars, tool, tool_router};

/// Read by the first call, so that it doesn't count against the time to start.
static SKILL: LazyLock<Result<CallToolResult, String>> =
    LazyLock::new(|| read_payload().map_err(|error| error.to_string()));

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    Skills.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

#[derive(Clone)]
struct Skills;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct GetSkill {
    slug: String,
}

#[tool_router(server_handler)]
impl Skills {
    #[tool(description = "Read a skill.")]
    fn get_skill(
        Parameters(GetSkill { slug }): Parameters<GetSkill>,
    ) -> Result<CallToolResult, ErrorData> {
        if slug != "sample" {
            return Err(ErrorData::invalid_params("no such skill", None));
        }
        SKILL.clone().map_err(|message| ErrorData::internal_error(message, None))
    }
}

fn read_payload() -> Result<CallToolResult, Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: rmcp-server PAYLOAD")?;
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}
