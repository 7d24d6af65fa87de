//! Increments a counter that any number of processes may share, and that no crash can tear.

use exeunt_sys::fs::PrivateDir;
use exeunt_sys::record;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scratch = tempfile::tempdir()?;
    let dir = PrivateDir::open(scratch.path().join("state"))?;
    for _ in 0..3 {
        let _lock = dir.lock("lock")?;
        let count: u64 = match dir.read("count")? {
            Some(stored) => record::decode(&stored)?,
            None => 0,
        };
        dir.write("count", &record::encode(&(count + 1))?)?;
    }
    print!("{}", std::fs::read_to_string(dir.join("count"))?);
    Ok(())
}
