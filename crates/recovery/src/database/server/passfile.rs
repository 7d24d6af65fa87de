//! The password file, with lines of `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use super::parameters::read_text;

/// The passwords of one file, or why it gives none.
pub(in crate::database) struct Passfile(Result<String, String>);

impl Passfile {
    /// It blocks. As in libpq, a file that others may use is ignored.
    pub(in crate::database) fn read(path: Option<&Path>) -> Self {
        let Some(path) = path else { return Self(Err("there is no ~/.pgpass".to_owned())) };
        Self(match fs::metadata(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(format!("there is no {path:?}"))
            }
            Ok(file) if !file.is_file() => Err(format!("{path:?} is not a plain file")),
            Ok(file) if file.permissions().mode() & 0o077 != 0 => {
                Err(format!("{path:?} is ignored until `chmod 600` makes it private"))
            }
            Ok(_) | Err(_) => read_text(path).map_err(|it| format!("cannot read {path:?}: {it}")),
        })
    }

    /// The password on the first line that matches, or why there is none.
    pub(in crate::database) fn password(&self, wanted: [&str; 4]) -> Result<String, String> {
        let text = self.0.as_ref().map_err(String::clone)?;
        let mut lines = text.lines().filter(|line| !line.starts_with('#'));
        let found = lines.find_map(|line| password_on(line.trim_end_matches('\r'), wanted));
        found
            .filter(|password| !password.is_empty())
            .ok_or_else(|| format!("the password file has no line for {:?}", wanted.join(":")))
    }
}

fn password_on(mut line: &str, wanted: [&str; 4]) -> Option<String> {
    for wanted in wanted {
        let (text, rest) = field(line);
        if text != wanted && !line.starts_with("*:") {
            return None;
        }
        line = rest?;
    }
    Some(field(line).0)
}

/// The text up to the first colon that no backslash escapes, and what follows that colon.
fn field(line: &str) -> (String, Option<&str>) {
    let (mut text, mut chars) = (String::new(), line.chars());
    while let Some(c) = chars.next() {
        match c {
            ':' => return (text, Some(chars.as_str())),
            '\\' => text.push(chars.next().unwrap_or('\\')),
            c => text.push(c),
        }
    }
    (text, None)
}
