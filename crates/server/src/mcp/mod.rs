//! A few tools for agents, over the Model Context Protocol. `docs/mcp.md` is the manual.

mod output;
mod tasks;
mod tool;
mod transport;
mod workers;

use std::convert::Infallible;
use std::io;

use exeunt_client::{Client, Delegate, Error, ErrorReport};
use exeunt_detached::guarded;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};

use self::tool::{Answer, Tool};
use self::transport::Transport;

const INSTRUCTIONS: &str = "Runs commands and other agents that outlive this call, this server and you. Each tool returns within \
    wait_seconds with the state so far; call `wait` again for what is still running. Only the verdict `exited` proves an end: \
    `unverifiable` does not. Give a start a `key` if it must not run twice.";

#[derive(Debug, Clone)]
struct Server {
    client: Client,
    delegate: Delegate,
}

/// Serves clients of any revision of the protocol, until `input` ends.
///
/// # Errors
/// If `input` cannot be read.
pub async fn serve(
    client: &Client,
    delegate: Delegate,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    let (server, transport) =
        (Server { client: client.clone(), delegate }, Transport::new(input, output));
    loop {
        // The library gives up on a session that begins wrongly, and the client may begin again.
        match server.clone().serve(transport.clone()).await {
            Ok(session) => drop(session.waiting().await?),
            Err(refused) => exeunt_detached::ignore(
                Err::<(), _>(refused),
                "the client has been told, or has gone",
            ),
        }
        if let Some(ended) = transport.end() {
            return ended;
        }
    }
}

fn tools() -> impl Iterator<Item = &'static Tool> {
    workers::TOOLS.iter().chain(tasks::TOOLS)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("exeunt", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools().map(Tool::describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool {:?}", request.name), None);
        let tool = tools().find(|tool| tool.name == request.name).ok_or_else(unknown)?;
        let run = (tool.run)(self, request.arguments.unwrap_or_default().into());
        let ran = tokio::select! {
            ran = guarded(tool.name, async { Ok::<_, Infallible>(run.await) }) => ran,
            // One that changes something runs to its end, which is near.
            () = context.ct.cancelled(), if tool.effect == tool::Effect::None => return Err(ErrorData::internal_error("cancelled", None)),
        };
        let (mut result, facts) = match ran.map_err(Error::cannot("finish")).flatten() {
            Ok(Answer { text, facts }) => {
                (CallToolResult::success(vec![ContentBlock::text(text)]), facts)
            }
            // A model can mend its arguments only if it is shown the error.
            Err(error) => {
                let text = ContentBlock::text(format!("{}: {error}", error.code()));
                (
                    CallToolResult::error(vec![text]),
                    serde_json::json!(ErrorReport { error: &error }),
                )
            }
        };
        result.structured_content = Some(facts);
        Ok(result.into())
    }
}
