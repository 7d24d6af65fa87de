//! An agent's reply, which is Markdown, as lines of a page.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{Emphasis, Page, Tone};

/// Adds the text to the page, on lines of its own.
pub(super) fn render(page: &mut Page, text: &str) {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut writer = Writer {
        page,
        open: Vec::new(),
        lists: Vec::new(),
        quotes: 0,
        links: Vec::new(),
        is_in_line: false,
    };
    Parser::new_ext(text, options).for_each(|event| writer.take(event));
    writer.page.trim_end();
}

struct Writer<'a> {
    page: &'a mut Page,
    open: Vec<Emphasis>,
    /// For each open list, the number of its next item if it is numbered.
    lists: Vec<Option<u64>>,
    quotes: usize,
    /// The address of each open link, and its text so far.
    links: Vec<(String, String)>,
    is_in_line: bool,
}

impl Writer<'_> {
    fn take(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            Event::Code(code) => {
                self.open.push(Emphasis::Code);
                self.write(&code);
                self.open.pop();
            }
            // Agents break their lines where they mean to.
            Event::SoftBreak | Event::HardBreak => self.is_in_line = false,
            Event::Rule => {
                self.write("───");
                self.end_block();
            }
            Event::TaskListMarker(is_done) => self.write(if is_done { "[x] " } else { "[ ] " }),
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => self.open.push(Emphasis::Strong),
            Tag::Emphasis => self.open.push(Emphasis::Italic),
            Tag::Strikethrough => self.open.push(Emphasis::Struck),
            Tag::CodeBlock(_) => {
                self.is_in_line = false;
                self.open.push(Emphasis::Code);
            }
            Tag::BlockQuote(_) => self.quotes += 1,
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let list = self.lists.pop().flatten();
                self.is_in_line = false;
                self.write(&list.map_or("• ".to_owned(), |number| format!("{number}. ")));
                self.lists.push(list.map(|number| number.saturating_add(1)));
            }
            Tag::TableCell if self.is_in_line => self.write(" │ "),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), String::new()));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd) {
        use TagEnd::{CodeBlock, Heading, Strikethrough, Strong, TableHead};
        if let Heading(_) | Strong | TableHead | TagEnd::Emphasis | Strikethrough | CodeBlock = tag
        {
            self.open.pop();
        }
        match tag {
            Heading(_) | CodeBlock | TagEnd::Paragraph | TagEnd::HtmlBlock | TagEnd::Table => {
                self.end_block()
            }
            TableHead | TagEnd::TableRow => self.is_in_line = false,
            TagEnd::BlockQuote(_) => self.quotes -= 1,
            TagEnd::List(_) => {
                self.lists.pop();
                self.end_block();
            }
            TagEnd::Link | TagEnd::Image => {
                if let Some((address, _)) =
                    self.links.pop().filter(|(address, text)| address != text)
                {
                    self.write(&format!(" ({address})"));
                }
            }
            _ => {}
        }
    }

    fn end_block(&mut self) {
        self.is_in_line = false;
        if self.lists.is_empty() {
            self.page.space();
        }
    }

    fn write(&mut self, text: &str) {
        self.links.iter_mut().for_each(|(_, shown)| shown.push_str(text));
        for line in text.split_inclusive('\n') {
            if !self.is_in_line {
                let indent = ["│ ".repeat(self.quotes), "  ".repeat(self.lists.len())].concat();
                self.page.push(' ', Tone::Plain, &indent);
            }
            self.is_in_line = !line.ends_with('\n');
            self.page.append_with(line.trim_end_matches(['\r', '\n']), self.open.last().copied());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_becomes_emphasis_and_no_text_is_lost() {
        let mut page = Page::default();
        render(
            &mut page,
            "# Plan\n\n1. **Fix** `a<b>`\n   - see [it](http://x)\n\n```\n*x*\n```\n",
        );
        let lines = Vec::from_iter(page.lines().iter().map(|line| line.text.as_str()));
        assert_eq!(lines, ["Plan", "", "1. Fix a<b>", "  • see it (http://x)", "", "*x*"]);
        assert_eq!(page.lines()[2].spans, [(3..6, Emphasis::Strong), (7..11, Emphasis::Code)]);
    }
}
