//! Errors and payloads that misbehave in every way that safe code can come back from.

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::resume_unwind;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Defect {
    DisplayPanics,
    DisplayPanicsWithABomb,
    DisplayFails,
    DisplayNeverEnds,
    DisplayUnwrapsItsWrites,
    DisplayIgnoresItsErrors,
    DebugPanics,
    SourcePanics,
    SourceLoops,
    SourceNeverEnds,
    DropPanics,
    ForgesALine,
}

/// Each vice, with the description of an error that has it.
pub(crate) fn errors() -> Vec<(Hostile, String)> {
    let cut = format!("bad{}<truncated>", "x".repeat(1021));
    [
        (Defect::DisplayPanics, "bad<formatter panicked>"),
        (Defect::DisplayPanicsWithABomb, "bad<formatter panicked>"),
        (Defect::DisplayFails, "bad<formatter failed>"),
        (Defect::DisplayNeverEnds, &cut),
        (Defect::DisplayUnwrapsItsWrites, &cut),
        (Defect::DisplayIgnoresItsErrors, &cut),
        (Defect::DebugPanics, "bad"),
        (Defect::SourcePanics, "bad: <source panicked>"),
        (Defect::SourceLoops, "bad: bad: <source loops>"),
        (Defect::SourceNeverEnds, &format!("{}<truncated>", "bad: ".repeat(32))),
        (Defect::DropPanics, "bad"),
        (Defect::ForgesALine, r"bad\r\nERROR forged\u{1b}[2J"),
    ]
    .map(|(defect, description)| (Hostile(defect), description.to_owned()))
    .into()
}

/// Each kind of payload, with its description.
pub(crate) fn payloads() -> Vec<(Box<dyn Any + Send>, String)> {
    let no_string = || "panicked: <payload is not a string>".to_owned();
    vec![
        (Box::new("a str"), "panicked: a str".into()),
        (Box::new(String::from("a\nString")), r"panicked: a\nString".into()),
        (Box::new("x".repeat(1 << 20)), format!("panicked: {}<truncated>", "x".repeat(1024))),
        (Box::new(42), no_string()),
        (Box::new(Hostile(Defect::DisplayPanics)), no_string()),
        (Box::new(PanicsOnDrop), no_string()),
    ]
}

pub(crate) struct Hostile(pub(crate) Defect);

/// Made into a trait object once, so that it has one vtable and is known on its first return.
static LOOP: &(dyn Error + Sync) = &Hostile(Defect::SourceLoops);

impl fmt::Display for Hostile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bad")?;
        match self.0 {
            Defect::DisplayPanics => panic!("in Display"),
            Defect::DisplayPanicsWithABomb => resume_unwind(Box::new(PanicsOnDrop)),
            Defect::DisplayFails => Err(fmt::Error),
            Defect::DisplayNeverEnds => loop {
                f.write_str("x")?;
            },
            Defect::DisplayUnwrapsItsWrites => loop {
                f.write_str("x").unwrap();
            },
            Defect::DisplayIgnoresItsErrors => {
                let refused = (0..10_000).filter(|_| f.write_str("x").is_err()).count();
                assert!(refused > 0);
                Ok(())
            }
            Defect::ForgesALine => f.write_str("\r\nERROR forged\x1b[2J"),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Hostile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        assert!(self.0 != Defect::DebugPanics, "in Debug");
        fmt::Display::fmt(self, f)
    }
}

impl Error for Hostile {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self.0 {
            Defect::SourcePanics => panic!("in source"),
            Defect::SourceLoops => Some(LOOP),
            Defect::SourceNeverEnds => Some(Box::leak(Box::new(Self(self.0)))),
            _ => None,
        }
    }
}

impl Drop for Hostile {
    fn drop(&mut self) {
        // Not while a failed assertion unwinds, which would abort and hide its message.
        assert!(self.0 != Defect::DropPanics || std::thread::panicking(), "in Drop");
    }
}

/// Panics when it is dropped, with another like it.
pub(crate) struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        resume_unwind(Box::new(PanicsOnDrop));
    }
}
