//! Shell sessions as a manual shows them: `$ ` before each command, and then what it printed.

use super::Home;

#[derive(Debug)]
pub(crate) struct Step<'a> {
    pub command: &'a str,
    pub shown: Vec<&'a str>,
    /// What it printed on stdout just now.
    pub printed: String,
}

impl Home {
    /// Runs the commands of `transcript` in one shell.
    #[track_caller]
    pub(crate) fn replay<'a>(&self, transcript: &'a str) -> Vec<Step<'a>> {
        let mut steps: Vec<Step> = Vec::new();
        for line in transcript.lines() {
            match line.strip_prefix("$ ") {
                Some(command) => steps.push(Step { command, shown: vec![], printed: "".into() }),
                None => steps.last_mut().unwrap().shown.push(line),
            }
        }
        let script = steps.iter().map(|step| format!("{}\nprintf '\\0'\n", step.command));
        let printed = self.bash(&String::from_iter(script)).passes().text();
        assert_eq!(printed.matches('\0').count(), steps.len(), "the shell ended early: {printed}");
        steps.iter_mut().zip(printed.split('\0')).for_each(|(step, it)| step.printed = it.into());
        steps
    }
}
