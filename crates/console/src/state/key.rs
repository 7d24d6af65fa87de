//! The keys that the console tells apart.

use termina::event::{KeyCode, KeyEvent, KeyEventKind, Modifiers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Key {
    Char(char),
    Ctrl(char),
    Enter,
    /// Ctrl-J, or Enter with any modifier.
    Newline,
    Tab,
    Esc,
    Backspace,
    Delete,
    Left,
    Right,
    WordLeft,
    WordRight,
    Up,
    Down,
    Home,
    End,
    PageUp,
    PageDown,
    Help,
}

impl Key {
    pub(crate) fn of(event: KeyEvent) -> Option<Self> {
        let has = |modifier| event.modifiers.contains(modifier);
        let (ctrl, alt) = (has(Modifiers::CONTROL), has(Modifiers::ALT));
        Some(match event.code {
            _ if event.kind == KeyEventKind::Release => return None,
            KeyCode::Char('j') if ctrl => Self::Newline,
            KeyCode::Char('h') if ctrl => Self::Backspace,
            KeyCode::Char(c) if ctrl => Self::Ctrl(c),
            KeyCode::Char('b') if alt => Self::WordLeft,
            KeyCode::Char('f') if alt => Self::WordRight,
            KeyCode::Char(c) if !alt => Self::Char(c),
            KeyCode::Enter if event.modifiers.is_empty() => Self::Enter,
            KeyCode::Enter => Self::Newline,
            KeyCode::Tab => Self::Tab,
            KeyCode::Escape => Self::Esc,
            KeyCode::Backspace if alt => Self::Ctrl('w'),
            KeyCode::Backspace => Self::Backspace,
            KeyCode::Delete => Self::Delete,
            KeyCode::Left if ctrl || alt => Self::WordLeft,
            KeyCode::Right if ctrl || alt => Self::WordRight,
            KeyCode::Left => Self::Left,
            KeyCode::Right => Self::Right,
            KeyCode::Up => Self::Up,
            KeyCode::Down => Self::Down,
            KeyCode::Home => Self::Home,
            KeyCode::End => Self::End,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown => Self::PageDown,
            KeyCode::Function(1) => Self::Help,
            _ => return None,
        })
    }

    /// How far it moves through a list or a page, of which `page` rows are on the screen.
    pub(crate) fn rows(self, page: usize) -> Option<isize> {
        let page = isize::try_from(page.saturating_sub(1).max(1)).unwrap_or(1);
        match self {
            Self::Up | Self::Char('k') | Self::Ctrl('p') => Some(-1),
            Self::Down | Self::Char('j') | Self::Ctrl('n') => Some(1),
            Self::PageUp => Some(-page),
            Self::PageDown => Some(page),
            Self::Home | Self::Char('g') => Some(isize::MIN),
            Self::End | Self::Char('G') => Some(isize::MAX),
            _ => None,
        }
    }
}
