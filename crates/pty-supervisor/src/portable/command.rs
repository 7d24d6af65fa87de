//! Reading a `CommandBuilder`, which has no getter for some of what it holds.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use portable_pty::CommandBuilder;

use crate::Spec;

/// A `CommandBuilder` holds something that portable-pty lets no other crate read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnreadableCommand {
    /// Only variables in UTF-8 are listed. One that this process has too is found by its name.
    #[error("the command sets a variable that is not UTF-8, and portable-pty does not give it out")]
    Variable,
    /// The mask is found by trying each.
    #[error("the command's umask has bits outside 0o777")]
    Umask,
}

/// The program, arguments, environment, directory and umask that portable-pty would use. So with no
/// directory it runs in the home directory, and with no program it is a login shell.
impl TryFrom<CommandBuilder> for Spec {
    type Error = UnreadableCommand;

    fn try_from(mut command: CommandBuilder) -> Result<Self, UnreadableCommand> {
        let shell = command.get_shell();
        let spec = match command.get_argv().split_first() {
            Some((program, arguments)) => Self::new(program).args(arguments),
            None => {
                let name = Path::new(&shell).file_name().unwrap_or_default();
                Self::new(&shell).arg0(format!("-{}", name.display()))
            }
        };
        let home = || command.get_env("HOME").map(Into::into).or_else(env::home_dir);
        let directory = command.get_cwd().map(Into::into).or_else(home).unwrap_or("/".into());
        let variables = take_variables(&mut command)?;
        let spec = spec.cwd(directory).env_clear().env("SHELL", shell).envs(variables);
        Ok(Self { umask: umask_of(&command)?, ..spec })
    }
}

fn take_variables(
    command: &mut CommandBuilder,
) -> Result<Vec<(OsString, OsString)>, UnreadableCommand> {
    let listed = Vec::from_iter(command.iter_full_env_as_str().map(|(name, _)| name.into()));
    let mut variables = Vec::new();
    for name in listed.into_iter().chain(env::vars_os().map(|(name, _)| name)) {
        if let Some(value) = command.get_env(&name).map(OsString::from) {
            command.env_remove(&name);
            variables.push((name, value));
        }
    }
    let mut emptied = command.clone();
    emptied.env_clear();
    if emptied == *command { Ok(variables) } else { Err(UnreadableCommand::Variable) }
}

/// Finds the mask by setting each on a copy, until the two are equal.
fn umask_of(command: &CommandBuilder) -> Result<Option<u32>, UnreadableCommand> {
    let mut copy = command.clone();
    let mut masks = [None].into_iter().chain((0..=0o777_u16).map(Some));
    let found = masks.find(|mask| {
        copy.umask(mask.map(Into::into));
        copy == *command
    });
    Ok(found.ok_or(UnreadableCommand::Umask)?.map(u32::from))
}
