//! `exeunt screen` and `exeunt resize`

use clap::Args;
use exeunt_screen::{Cursor, Size};
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::fault::Fault;
use crate::status::Status;
use crate::target::Target;

/// Show a worker's screen as it is now, or as it was at the exit
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt screen agent --json | jq .cursor")]
pub(crate) struct Show {
    #[command(flatten)]
    worker: Target,
    /// Keep the colours
    #[arg(long)]
    ansi: bool,
}

/// From `screen`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ScreenLine<'a> {
    id: String,
    size: Size,
    cursor: Cursor,
    title: Option<&'a str>,
    alternate: bool,
    lines: &'a [String],
    text: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ansi: Option<&'a str>,
}

impl Show {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let worker = app.locate(&self.worker).await?;
        let screen = worker.ask(async |host, id| host.screen(id).await).await?;
        let (text, ansi) = (screen.text(), self.ansi.then_some(&*screen.ansi));
        if app.out.is_json() {
            let (id, title, lines) =
                (worker.full().to_string(), screen.title.as_deref(), &screen.lines);
            let (size, cursor, alternate) = (screen.size, screen.cursor, screen.alternate);
            app.out.json(&ScreenLine {
                id,
                size,
                cursor,
                title,
                alternate,
                lines,
                text: &text,
                ansi,
            })?;
        } else {
            app.out.bytes(ansi.unwrap_or(&text).as_bytes())?;
        }
        Ok(Status::DONE)
    }
}

/// Resize a worker's terminal, until a viewer attaches or types
#[derive(Debug, Args)]
#[command(after_help = "Example:\n  exeunt resize agent 200x50")]
pub(crate) struct Resize {
    #[command(flatten)]
    worker: Target,
    #[arg(value_name = "COLSxROWS")]
    size: Size,
}

/// From `resize`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ResizeLine {
    id: String,
    size: Size,
}

impl Resize {
    pub(super) async fn run(self, app: &App) -> Result<Status, Fault> {
        let (worker, size) = (app.locate(&self.worker).await?, self.size);
        worker.ask(async |host, id| host.resize(id, size).await).await?;
        let line = ResizeLine { id: worker.full().to_string(), size };
        app.out.say(&line, || format!("{}: resized to {size}", line.id))?;
        Ok(Status::DONE)
    }
}
