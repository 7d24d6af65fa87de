//! Four pieces of work end in four ways, and each ending is accounted for.
//!
//! There is no `tracing` subscriber here, so the two failures go to stderr.

use std::process::ExitCode;
use std::time::Duration;

use exeunt_detached::{Cancelled, Handlers, Owner, Root, install_panic_hook};

const LIMIT: Duration = Duration::from_secs(5);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    install_panic_hook();
    let root = Root::start("outcomes");
    let owner = Owner::new("example");
    let runner = owner.runner();

    for text in ["8080", "eighty"] {
        runner.run_owned(
            "parse a port",
            |_| async move { text.parse::<u16>() },
            Handlers::on_result(|port: u16| println!("listening on port {port}"))
                .on_error(|_| println!("falling back to the default port")),
        );
    }

    runner.run_detached("warm the cache", |_| async {
        let mut entries = vec!["only one"];
        println!("warmed {}", entries.remove(1));
        Ok::<(), Cancelled>(())
    });

    runner.run_owned(
        "watch the settings",
        |cancel| async move {
            cancel.cancelled().await;
            Err(Cancelled)
        },
        Handlers::on_result(|()| ()).on_cancel(|| println!("stopped watching the settings")),
    );

    println!("{} pieces of work are running", owner.list().len());
    root.on_exit("stop the work", LIMIT, async move {
        owner.cancel();
        owner.join(LIMIT).await
    });
    root.exit(0).await.into()
}
