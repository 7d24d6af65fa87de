//! Runs a command through the JSON-RPC server, with a buffer for its input and one for its output.

use exeunt_server::client::{self, Client};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    client::host::become_keeper_if_asked(|_state_dir| {});
    let state = tempfile::tempdir()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let client = Client::builder().state_dir(state.path().join("state")).open()?;
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": "run", "params": {"command": ["true"], "name": "demo"}});
        let mut replies = Vec::new();
        exeunt_server::api::serve(&client, request.to_string().as_bytes(), &mut replies).await?;
        print!("{}", String::from_utf8_lossy(&replies));
        println!("{}", client.wait(&"demo".parse()?, &Default::default()).await?.worker);
        Ok(())
    })
}
