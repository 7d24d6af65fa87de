//! OSC, DCS and APC strings.

use super::links::MAX_LINK;
use super::palette::Slot;
use super::terminal::Terminal;
use super::{Effects, query, report};
use crate::scan::{BEL, number, put, split_osc};

/// A longer title is cut, in bytes.
const MAX_TITLE: usize = 1024;
/// Pushing on a full stack of titles drops its oldest entry. xterm's is as deep.
const MAX_TITLES: usize = 10;

#[derive(Debug, Clone, Default)]
pub(super) struct Titles {
    pub(super) current: Option<String>,
    saved: Vec<Option<String>>,
}

impl Titles {
    fn set(&mut self, title: &str) {
        let title = &title[..title.floor_char_boundary(MAX_TITLE)];
        self.current = (!title.is_empty()).then(|| title.to_owned());
    }

    pub(super) fn push(&mut self) {
        if self.saved.len() == MAX_TITLES {
            self.saved.remove(0);
        }
        self.saved.push(self.current.clone());
    }

    /// Says whether there was a title to pop.
    pub(super) fn pop(&mut self) -> bool {
        self.saved.pop().map(|title| self.current = title).is_some()
    }

    /// A viewer keeps its own title until the program has set one.
    pub(super) fn restore(&self) -> String {
        let (mut out, mut last) = (String::new(), &None);
        for (depth, title) in self.saved.iter().chain([&self.current]).enumerate() {
            out += if depth > 0 { "\x1b[22;0t" } else { "" };
            if title != last {
                out += &format!("\x1b]2;{}\x1b\\", title.as_deref().unwrap_or_default());
            }
            last = title;
        }
        out
    }
}

impl Terminal {
    /// Obeys a string, and says whether viewers get it.
    pub(super) fn string(&mut self, kind: u8, body: &[u8], raw: &[u8], out: &mut Effects) -> bool {
        match kind {
            b']' => {
                // An answer ends the way that its question did.
                let end = if raw.ends_with(&[BEL]) { "\x07" } else { "\x1b\\" };
                split_osc(body).is_none_or(|(code, rest)| self.osc(code, rest, end, out))
            }
            b'P' => !self.answer_dcs(body, out),
            b'_' => !query::is_graphics_query(body),
            _ => true,
        }
    }

    fn osc(&mut self, code: u16, rest: &str, end: &str, effects: &mut Effects) -> bool {
        let mut fields = rest.split(';');
        match code {
            0 | 2 => self.titles.set(rest),
            4 => {
                let pairs = std::iter::from_fn(|| Some((fields.next()?, fields.next()?)));
                let pairs = pairs.map(|(index, spec)| (number(index).map(Slot::Indexed), spec));
                return self.colours(rest, pairs, end, effects);
            }
            8 => {
                let link =
                    rest.split_once(';').filter(|(_, address)| !address.is_empty()).map(|_| rest);
                self.canvas.set_link(link.filter(|link| link.len() <= MAX_LINK));
                if rest.len() > MAX_LINK {
                    effects.show(b"\x1b]8;;\x1b\\");
                    return false;
                }
            }
            9 | 99 | 777 if !query::is_osc_query(code, rest) => {
                if let Some(notification) = self.notifier.read(code, rest) {
                    effects.notification = Some(notification);
                }
            }
            10..=19 => {
                let slots = (code..=19).map(|code| Some(Slot::Dynamic(code)));
                return self.colours(rest, slots.zip(fields), end, effects);
            }
            104 if rest.is_empty() => self.palette.reset_indexed(),
            104 => fields.filter_map(number).for_each(|at| self.palette.reset(Slot::Indexed(at))),
            110..=119 => self.palette.reset(Slot::Dynamic(code - 100)),
            52 if rest.ends_with('?') => {
                // A program may fill a viewer's clipboard, and reads it as empty.
                let which = fields.next().unwrap_or_default().replace(|c| !is_clipboard(c), "");
                put!(effects.replies, "\x1b]52;{which:.12};{end}");
                return false;
            }
            133 if fields.next() == Some("A") => self.status.prompt_began(effects),
            7501 if rest.trim_start().starts_with('?') => {
                put!(effects.replies, "\x1b]{}{end}", report::SUPPORTED);
                return false;
            }
            7501 => self.status.apply(rest, effects),
            _ => return !query::is_osc_query(code, rest),
        }
        true
    }

    /// One string can both set colours and ask for them. Viewers then get only the settings.
    fn colours<'a>(
        &mut self,
        whole: &str,
        pairs: impl Iterator<Item = (Option<Slot>, &'a str)>,
        end: &str,
        effects: &mut Effects,
    ) -> bool {
        let asks = whole.contains('?');
        for (slot, spec) in pairs {
            let Some(slot) = slot else { continue };
            if spec.contains('?') {
                put!(
                    effects.replies,
                    "\x1b]{}{end}",
                    self.palette.describe(slot, &self.appearance)
                );
                continue;
            }
            self.palette.set(slot, spec);
            if asks {
                effects.show(format!("\x1b]{};{spec}{end}", slot.prefix()).as_bytes());
            }
        }
        !asks
    }
}

fn is_clipboard(c: char) -> bool {
    matches!(c, 'c' | 'p' | 'q' | 's' | '0'..='7')
}
