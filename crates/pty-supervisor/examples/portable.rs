//! A program for portable-pty, in which one line has changed: the one that chooses the system.

use std::io::{Read, Write};

use portable_pty::{CommandBuilder, PtySize};

fn main() -> anyhow::Result<()> {
    let system = exeunt_pty_supervisor::portable::native_pty_system();
    let pair = system.openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() })?;

    let mut command = CommandBuilder::new("sh");
    command.args(["-c", "read name; echo hello $name at $(stty size); exit 3"]);
    let mut child = pair.slave.spawn_command(command)?;
    drop(pair.slave);

    let mut writer = pair.master.take_writer()?;
    writeln!(writer, "world")?;
    let mut output = String::new();
    pair.master.try_clone_reader()?.read_to_string(&mut output)?;
    let status = child.wait()?;

    println!("{output}{status}");
    assert!(output.contains("hello world at 30 100") && status.exit_code() == 3);
    Ok(())
}
