//! Named points at which a test can make the console fail. Without the feature they are empty.
//!
//! `EXEUNT_CONSOLE_FAULTS` names a directory. A file in it arms the point of that name, and holds
//! `fail`, `fail once`, `panic` or `hold`. A point that is held makes `POINT.reached`, and waits for
//! its file to change.

use std::io;

#[cfg(not(feature = "failpoints"))]
pub(crate) async fn reach(_point: &str) -> io::Result<()> {
    Ok(())
}

#[cfg(feature = "failpoints")]
#[expect(clippy::panic, reason = "the panic is the fault that was asked for")]
pub(crate) async fn reach(point: &str) -> io::Result<()> {
    use std::{env, fs, path::Path, time::Duration};

    let Some(dir) = env::var_os("EXEUNT_CONSOLE_FAULTS") else { return Ok(()) };
    let file = Path::new(&dir).join(point);
    loop {
        match fs::read_to_string(&file).as_deref() {
            Ok("hold") => fs::write(file.with_extension("reached"), "")?,
            Ok("fail") => break,
            Ok("fail once") => break fs::remove_file(&file)?,
            Ok("panic") => panic!("failpoint {point}"),
            Ok(_) | Err(_) => return Ok(()),
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(io::Error::other(format!("failpoint {point}")))
}
