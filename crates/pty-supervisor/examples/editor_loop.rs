//! An editor's main loop: one thread, no async runtime, and a tick. It filters a buffer of 2 MB
//! through a command, and keeps a shell in a terminal pane meanwhile.

use std::error::Error;
use std::io::ErrorKind;
use std::time::Duration;

use exeunt_pty_supervisor::sync::Process;
use exeunt_pty_supervisor::{Event, Exit, Grouping, Mode, Size, Spec, Stdin, StopOptions};

const TICK: Duration = Duration::from_millis(16);

struct Pane {
    process: Process,
    unsent: Vec<u8>,
    text: Vec<u8>,
    exit: Option<Exit>,
}

impl Pane {
    fn new(spec: &Spec, input: impl Into<Vec<u8>>) -> Result<Self, Box<dyn Error>> {
        Ok(Self { process: spec.spawn_sync()?, unsent: input.into(), text: Vec::new(), exit: None })
    }

    /// Never blocks, whatever the process does.
    fn tick(&mut self) -> Result<(), Box<dyn Error>> {
        if !self.unsent.is_empty() {
            match self.process.try_write(&self.unsent) {
                Ok(len) => self.unsent = self.unsent.split_off(len),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        let mut buffer = [0; 16 * 1024];
        while let Some(event) = self.process.try_next(&mut buffer)? {
            match event {
                Event::Output { len, .. } => self.text.extend_from_slice(&buffer[..len]),
                Event::Exited(exit) => self.exit = Some(exit),
            }
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let document = "a line of text.\n".repeat(128 * 1024);
    let upper = Spec::new("tr").args(["a-z", "A-Z"]).pipes(Stdin::Piped, Grouping::OwnSession);
    let mut filter = Pane::new(&upper, document.as_str())?;
    let sh = Spec::new("sh").pty(Size::default(), Mode::Canonical);
    let mut shell = Pane::new(&sh, "sleep 600 &\n")?;
    shell.process.resize(Size { cols: 100, rows: 30 })?;

    while filter.exit.is_none() {
        filter.tick()?;
        shell.tick()?;
        if filter.unsent.is_empty() && filter.exit.is_none() {
            filter.process.try_send_eof()?;
        }
        // An editor would add both descriptors to the `poll` that waits for its keys.
        filter.process.wait_until_ready(TICK)?;
    }
    assert!(filter.text == document.to_uppercase().as_bytes());
    println!("filtered {} bytes", filter.text.len());

    shell.process.stop(StopOptions::new())?;
    while shell.exit.is_none() {
        shell.process.wait_until_ready(TICK)?;
        shell.tick()?;
    }
    let report = shell.exit.and_then(|exit| exit.stop).ok_or("a stop has a report")?;
    assert!(report.is_complete(), "{report}");
    println!("closed the shell: {report}");
    Ok(())
}
