//! What the model answers. It keeps no state: the history shows how far a script has got.

use std::fmt;

use serde_json::{Value, json};

use super::request::{Request, Role, Tool};

/// The answer to a request that has no script to follow, such as one for a title or a summary.
pub const UNSCRIPTED_REPLY: &str = "An unscripted reply.";

/// One step of a script. The model follows the newest user message that holds any.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step<'a> {
    /// Calls the agent's shell tool with this command, and goes on once it has any result.
    Run(&'a str),
    /// Calls the tool whose name ends with this, with these arguments in JSON.
    Call(&'a str, &'a str),
    /// Answers with this HTTP status until the gate of this name is [opened](super::Model::open).
    Fail(u16, &'a str),
    /// Stops halfway through the reply until the gate of this name is opened.
    Hold(&'a str),
    /// Ends the turn with this reply.
    Say(&'a str),
    /// Ends the turn with a list of the lines `mark-001` and so on, from the first number to the
    /// second. The prompt does not contain them, so a UI shows each only once.
    Count(usize, usize),
}

/// The prompt that makes the model take `steps`. It is one line, so it can be typed into a UI.
pub fn prompt(steps: &[Step<'_>]) -> String {
    Vec::from_iter(steps.iter().map(Step::to_string)).join(" ")
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(command) => write!(f, "[[run {command}]]"),
            // The arguments may hold a script of their own, for a subagent.
            Self::Call(tool, arguments) => {
                let arguments = arguments.replace("[[", r"\u005b[").replace("]]", r"]\u005d");
                write!(f, "[[call {tool} {arguments}]]")
            }
            Self::Fail(status, gate) => write!(f, "[[fail {status} {gate}]]"),
            Self::Hold(gate) => write!(f, "[[hold {gate}]]"),
            Self::Say(reply) => write!(f, "[[say {reply}]]"),
            Self::Count(first, last) => write!(f, "[[count {first} {last}]]"),
        }
    }
}

fn steps(text: &str) -> Vec<Step<'_>> {
    let steps = text.split("[[").skip(1).filter_map(|rest| {
        match rest.split_once("]]")?.0.split_once(' ')? {
            ("run", command) => Some(Step::Run(command)),
            ("call", both) => both.split_once(' ').map(|(tool, json)| Step::Call(tool, json)),
            ("fail", both) => {
                let (status, gate) = both.split_once(' ')?;
                Some(Step::Fail(status.parse().ok()?, gate))
            }
            ("hold", gate) => Some(Step::Hold(gate)),
            ("say", reply) => Some(Step::Say(reply)),
            ("count", both) => {
                let (first, last) = both.split_once(' ')?;
                Some(Step::Count(first.parse().ok()?, last.parse().ok()?))
            }
            _ => None,
        }
    });
    steps.collect()
}

#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Text { gate: Option<String>, text: String },
    Call(Call),
    Error { status: u16, gate: String },
}

#[derive(Debug, PartialEq)]
pub(super) struct Call {
    pub name: String,
    pub namespace: Option<String>,
    pub arguments: Value,
}

pub(super) fn answer(request: &Request, is_open: impl Fn(&str) -> bool) -> Answer {
    let say = |text: &str| Answer::Text { gate: None, text: text.to_owned() };
    if let Some(schema) = &request.schema {
        return say(&example(schema).to_string());
    }
    let history = &request.history;
    let start = history.iter().rposition(|it| it.role == Role::User && !steps(&it.text).is_empty());
    let Some(start) = start.filter(|_| request.is_for_turn()) else {
        return say(UNSCRIPTED_REPLY);
    };
    let since = |role| history[start..].iter().filter(move |entry| entry.role == role);
    let (mut results, mut held_at) = (since(Role::Tool), None);
    for step in steps(&history[start].text) {
        let call = match step {
            Step::Run(_) | Step::Call(..) if results.next().is_some() => continue,
            Step::Run(command) => request.tools.iter().find_map(|tool| shell_call(tool, command)),
            Step::Call(name, arguments) => {
                let tool = request.tools.iter().find(|tool| tool.name.ends_with(name));
                tool.zip(arguments.parse().ok()).map(|(tool, arguments)| call(tool, arguments))
            }
            Step::Fail(_, gate) if is_open(gate) => continue,
            Step::Fail(status, gate) => return Answer::Error { status, gate: gate.to_owned() },
            Step::Hold(gate) => {
                held_at = Some(gate.to_owned());
                continue;
            }
            Step::Say(reply) if since(Role::Assistant).any(|it| it.text.contains(reply)) => break,
            Step::Say(reply) => return Answer::Text { gate: held_at, text: reply.to_owned() },
            Step::Count(first, last) => {
                return Answer::Text { gate: held_at, text: (first..=last).map(item).collect() };
            }
        };
        return call.map_or_else(|| say(&format!("I have no tool for {step:?}.")), Answer::Call);
    }
    say(UNSCRIPTED_REPLY)
}

/// One line of a [`Step::Count`]. Every fifth has to be wrapped.
///
/// No word repeats, because Gemini CLI takes repeated text for a loop and stops the turn.
fn item(number: usize) -> String {
    let count = if number.is_multiple_of(5) { 20 } else { 2 };
    let words = String::from_iter((1..=count).map(|word| format!(" word{number:03}x{word:02}")));
    format!("- mark-{number:03}{words}\n")
}

/// The call that runs `command`, if `tool` is an agent's shell.
fn shell_call(tool: &Tool, command: &str) -> Option<Call> {
    let arguments = match tool.name.as_str() {
        "Bash" | "bash" | "run_shell_command" => {
            json!({ "command": command, "description": "A scripted step" })
        }
        // Codex asks only to leave its sandbox, and reports a command as unfinished after this time.
        "exec_command" => json!({
            "cmd": command,
            "sandbox_permissions": "require_escalated",
            "justification": "A scripted step",
            "yield_time_ms": 30_000,
        }),
        _ => return None,
    };
    Some(call(tool, arguments))
}

fn call(tool: &Tool, arguments: Value) -> Call {
    Call { name: tool.name.clone(), namespace: tool.namespace.clone(), arguments }
}

/// A value that fits `schema`, with the first of any choices.
pub(super) fn example(schema: &Value) -> Value {
    if let Some(properties) = schema["properties"].as_object() {
        return properties.iter().map(|(name, schema)| (name, example(schema))).collect();
    }
    let is_text = schema["type"].as_str().is_some_and(|it| it.eq_ignore_ascii_case("string"));
    let other = if is_text { json!(UNSCRIPTED_REPLY) } else { json!(1) };
    schema["enum"].get(0).cloned().unwrap_or(other)
}

#[cfg(test)]
mod tests {
    use super::Role::{Assistant, Tool, User};
    use super::Step::{Fail, Hold, Run, Say};
    use super::*;

    /// The answer to `history` when only the gate `open` is open.
    fn after(history: &[(Role, &str)]) -> Answer {
        let mut request = Request::default();
        request.add_tool(&json!("Bash"), None);
        history.iter().for_each(|&(role, text)| request.add_text(role, &json!(text)));
        answer(&request, |gate| gate == "open")
    }

    fn text(text: &str) -> Answer {
        Answer::Text { gate: None, text: text.into() }
    }

    #[test]
    fn a_script_moves_on_with_each_result_and_ends_with_its_reply() {
        let script = prompt(&[Run("a >> b"), Say("done")]);
        let history = [(User, &*script), (Tool, ""), (Assistant, "done"), (User, "summarise")];
        let Answer::Call(call) = after(&history[..1]) else { panic!("no call") };
        assert_eq!(call.arguments["command"], "a >> b");
        assert_eq!(after(&history[..2]), text("done"));
        assert_eq!(after(&history), text(UNSCRIPTED_REPLY));
    }

    #[test]
    fn a_prompt_that_is_sent_again_starts_again() {
        let script = prompt(&[Run("a"), Say("done")]);
        assert!(matches!(after(&[(User, &script), (Tool, ""), (User, &script)]), Answer::Call(_)));
        assert_eq!(after(&[(User, &script), (Tool, ""), (User, "go on")]), text("done"));
    }

    #[test]
    fn a_gate_fails_or_holds_the_reply_until_it_is_open() {
        let first = |step| after(&[(User, &prompt(&[step, Say("done")]))]);
        assert_eq!(first(Fail(429, "shut")), Answer::Error { status: 429, gate: "shut".into() });
        assert_eq!(first(Fail(429, "open")), text("done"));
        assert_eq!(first(Hold("a")), Answer::Text { gate: Some("a".into()), text: "done".into() });
    }
}
