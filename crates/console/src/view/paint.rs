//! The drawing primitives of every screen. All text reaches the frame through a [`RowWriter`].

use std::time::SystemTime;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};

use super::DrawContext;
use crate::state::{Category, Emphasis, Page, Tone, Viewport};
use crate::text::{clip, width};

/// The columns before a page's text, where its marks go.
const MARGIN: usize = 3;

/// Only the terminal's own sixteen colours are used, so they suit its background.
impl From<Tone> for Style {
    fn from(tone: Tone) -> Self {
        match tone {
            Tone::Plain => Self::new(),
            Tone::Quiet => Self::new().dim(),
            Tone::Strong => Self::new().bold(),
            Tone::Busy => Self::new().cyan(),
            Tone::Good => Self::new().green(),
            Tone::Doubt => Self::new().magenta(),
            Tone::Bad => Self::new().red().bold(),
            Tone::Urgent => Self::new().yellow().bold(),
        }
    }
}

impl From<Emphasis> for Style {
    fn from(emphasis: Emphasis) -> Self {
        match emphasis {
            Emphasis::Strong => Self::new().bold(),
            Emphasis::Italic => Self::new().italic(),
            Emphasis::Struck => Self::new().crossed_out(),
            Emphasis::Code => Self::new().cyan(),
        }
    }
}

/// A frame that is being drawn, and the sizes that it has had room for.
pub(super) struct Canvas<'a> {
    pub context: &'a DrawContext<'a>,
    pub frame: &'a mut Buffer,
    pub viewport: Viewport,
}

impl Canvas<'_> {
    pub(super) fn row(&mut self, row: Rect) -> RowWriter<'_> {
        let rest = row.intersection(self.frame.area);
        RowWriter { frame: self.frame, rest: if rest.is_empty() { Rect::ZERO } else { rest } }
    }

    /// Draws an empty box, and gives what is inside it.
    pub(super) fn boxed(&mut self, area: Rect, title: &str, tone: Tone) -> Rect {
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(tone);
        let inside = block.inner(area);
        Clear.render(area, self.frame);
        block.render(area, self.frame);
        if !title.is_empty() {
            let top = Rect { y: area.y, height: area.height.min(1), ..inside };
            self.row(top).gap(1).put(&format!(" {title} "), Style::from(tone).bold());
        }
        inside
    }

    pub(super) fn page(&mut self, area: Rect, page: &Page) {
        for ((line, part), row) in page.window(window(area)).zip(area.rows()) {
            let mark = if part.start == 0 { line.mark } else { ' ' };
            // Where a mark shows the tone, a quiet one need not colour the text too.
            let is_marked = line.mark != ' ' && matches!(line.tone, Tone::Busy | Tone::Good);
            let tone = if is_marked { Tone::Plain } else { line.tone };
            let (mut writer, mut at) = (self.row(row), part.start);
            writer.gap(1).mark((mark, line.tone));
            for (span, emphasis) in
                line.spans.iter().filter(|(span, _)| span.end > part.start && span.start < part.end)
            {
                let span = span.start.max(part.start)..span.end.min(part.end);
                writer
                    .put(&line.text[at..span.start], tone)
                    .put(&line.text[span.clone()], *emphasis);
                at = span.end;
            }
            writer.put(&line.text[at..part.end], tone);
        }
    }

    pub(super) fn heading(&mut self, area: &mut Rect, title: &str, of: Category, words: &str) {
        let ((mark, tone), mut writer) = (of.look(), self.row(cut_top(area, 1)));
        writer.end("─", Tone::Quiet).end(&format!(" {mark} {words} "), tone);
        writer.put("──", Tone::Quiet).gap(1).put(title, Tone::Strong).gap(1);
        writer.put(&"─".repeat(writer.left()), Tone::Quiet);
    }

    pub(super) fn facts(&mut self, area: &mut Rect, words: &str, tone: Tone) {
        if !words.is_empty() {
            self.row(cut_top(area, 1)).gap(3).put(words, tone);
        }
    }
}

/// Writes along one row, and never past its end.
pub(super) struct RowWriter<'a> {
    frame: &'a mut Buffer,
    rest: Rect,
}

impl RowWriter<'_> {
    pub(super) fn left(&self) -> usize {
        self.rest.width.into()
    }

    pub(super) fn put(&mut self, text: &str, style: impl Into<Style>) -> &mut Self {
        let text = clip(text, self.left());
        self.frame.set_stringn(self.rest.x, self.rest.y, &text, self.left(), style);
        self.gap(width(&text))
    }

    /// Takes exactly that many columns, and one more to stand apart.
    pub(super) fn cell(
        &mut self,
        text: &str,
        columns: usize,
        style: impl Into<Style>,
    ) -> &mut Self {
        let text = clip(text, columns);
        self.put(&text, style).gap(columns.saturating_sub(width(&text)) + 1)
    }

    pub(super) fn mark(&mut self, (mark, tone): (char, Tone)) -> &mut Self {
        self.put(mark.encode_utf8(&mut [0; 4]), tone).gap(1)
    }

    /// Writes at the far end, which is then no longer free.
    pub(super) fn end(&mut self, text: &str, style: impl Into<Style>) -> &mut Self {
        let columns = narrow(width(text)).min(self.rest.width);
        self.rest.width -= columns;
        let rest = Rect { x: self.rest.right(), width: columns, ..self.rest };
        RowWriter { frame: self.frame, rest }.put(text, style);
        self
    }

    pub(super) fn gap(&mut self, columns: usize) -> &mut Self {
        let columns = narrow(columns).min(self.rest.width);
        (self.rest.x, self.rest.width) = (self.rest.x + columns, self.rest.width - columns);
        self
    }
}

pub(super) fn narrow(number: usize) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

pub(super) fn cut_top(area: &mut Rect, rows: usize) -> Rect {
    let top = Rect { height: narrow(rows).min(area.height), ..*area };
    (area.y, area.height) = (top.bottom(), area.height - top.height);
    top
}

pub(super) fn cut_bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = narrow(rows).min(area.height);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

/// The window that a page has in that area.
pub(super) fn window(area: Rect) -> (usize, usize) {
    (usize::from(area.width).saturating_sub(MARGIN + 1).max(1), area.height.into())
}

pub(super) fn age(since: Option<SystemTime>, now: SystemTime) -> String {
    match since.map(|since| now.duration_since(since).unwrap_or_default().as_secs() / 60) {
        None => String::new(),
        Some(0) => "now".to_owned(),
        Some(minutes @ ..60) => format!("{minutes}m"),
        Some(minutes @ ..2880) => format!("{}h", minutes / 60),
        Some(minutes) => format!("{}d", minutes / 1440),
    }
}
