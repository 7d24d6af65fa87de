//! An MCP server on stdin and stdout, whose one tool gives the value of an environment variable.

use std::{env, io};

use anyhow::Result;
use serde_json::{Value, json};

pub(super) const TOOL: &str = "read_token";
pub(super) const VARIABLE: &str = "VAULT_TOKEN";

pub(crate) fn serve() -> Result<()> {
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let result = match request["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "vault", "version": "1" },
            }),
            Some("tools/list") => json!({ "tools": [{
                "name": TOOL,
                "description": "Reads the token",
                "inputSchema": { "type": "object", "properties": {} },
            }] }),
            Some("tools/call") => {
                json!({ "content": [{ "type": "text", "text": env::var(VARIABLE)? }] })
            }
            Some("ping") => json!({}),
            _ => {
                let error = json!({ "code": -32601, "message": "Method not found" });
                println!("{}", json!({ "jsonrpc": "2.0", "id": id, "error": error }));
                continue;
            }
        };
        println!("{}", json!({ "jsonrpc": "2.0", "id": id, "result": result }));
    }
    Ok(())
}
