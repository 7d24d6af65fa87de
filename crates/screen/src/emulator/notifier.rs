//! The three protocols for desktop notifications: iTerm2's OSC 9, kitty's OSC 99 and rxvt's OSC 777.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::Notification;

/// A longer title or message is cut, in bytes.
const MAX_TEXT: usize = 256;

/// The chunks so far of a notification in kitty's protocol.
#[derive(Debug, Clone, Default)]
pub(super) struct Notifier {
    title: String,
    message: String,
}

impl Notifier {
    /// The notification that an OSC string makes or completes.
    pub(super) fn read(&mut self, code: u16, rest: &str) -> Option<Notification> {
        let (first, others) = rest.split_once(';').unwrap_or((rest, ""));
        match code {
            // ConEmu's commands, such as 4 for progress, share the code.
            9 if first.parse().is_ok_and(|command: u8| (1..=12).contains(&command)) => None,
            9 => notification("", rest),
            777 if first == "notify" => {
                let (title, message) = others.split_once(';').unwrap_or((others, ""));
                notification(title, message)
            }
            99 => self.chunk(first, others),
            _ => None,
        }
    }

    fn chunk(&mut self, keys: &str, payload: &str) -> Option<Notification> {
        let value = |key: &str| keys.split(':').find_map(|pair| pair.strip_prefix(key));
        let part = match value("p=") {
            None | Some("title") => Some(&mut self.title),
            Some("body") => Some(&mut self.message),
            Some("close") => return None,
            Some(_) => None,
        };
        if let Some(part) = part.filter(|part| part.len() < MAX_TEXT) {
            if value("e=") == Some("1") {
                let decoded = BASE64_STANDARD_NO_PAD.decode(payload.trim_end_matches('=')).ok()?;
                part.push_str(cut(&String::from_utf8_lossy(&decoded)));
            } else {
                part.push_str(cut(payload));
            }
        }
        let Self { title, message } = (value("d=") != Some("0")).then(|| std::mem::take(self))?;
        notification(&title, &message)
    }
}

fn notification(title: &str, message: &str) -> Option<Notification> {
    let text = |text: &str| (!text.is_empty()).then(|| cut(text).replace(char::is_control, " "));
    Some(Notification { title: text(title), message: text(message) }).filter(|it| !it.is_bell())
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT)]
}
