//! Requests are plain data, so a program can check, log or queue them before any host sees them.

use std::error::Error;

use exeunt_host_api::backend::Call;
use exeunt_host_api::{DEFAULT_GRACE, Start};

fn main() -> Result<(), Box<dyn Error>> {
    let start = Start::new("make")?.args(["test"]).label("team", "red");
    start.check()?;
    println!("{start:?}");

    let stop = Call::Stop { id: start.id().clone(), grace: DEFAULT_GRACE };
    println!("`{}` is a {:?}: {}", stop.name(), stop.kind(), serde_json::to_string(&stop)?);
    Ok(())
}
