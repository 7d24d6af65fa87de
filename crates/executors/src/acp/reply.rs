//! The text of a turn's reply, put together from its pieces.

use agent_client_protocol_schema::v1::{ContentBlock, MessageId};
use exeunt_attach::limits::RESULT_BYTES;

#[derive(Debug, Default)]
pub(super) struct Reply {
    /// It stops growing once it is past what a result can hold, and is then cut by the task.
    pub text: String,
    /// Where the last message begins in it.
    last_start: usize,
    message: Option<MessageId>,
    /// Something has come since the last piece, so the next one begins another message.
    is_at_break: bool,
}

impl Reply {
    /// Adds a piece, and gives it back with the break that goes before it.
    pub(super) fn push(&mut self, mut piece: String, message: Option<MessageId>) -> String {
        if piece.is_empty() {
            return piece;
        }
        let has_new_id = self.message.is_some() && message.is_some() && self.message != message;
        if std::mem::take(&mut self.is_at_break) || has_new_id {
            self.last_start = self.text.len();
            if !self.text.is_empty() && !self.text.ends_with('\n') && !piece.starts_with('\n') {
                piece.insert_str(0, "\n\n");
            }
        }
        self.message = message.or(self.message.take());
        if self.text.len() <= RESULT_BYTES {
            self.text.push_str(&piece);
        }
        piece
    }

    pub(super) fn end_message(&mut self) {
        self.is_at_break = true;
    }

    /// Takes back the message that was being written, since nothing has ended it.
    pub(super) fn take_open_message(&mut self) -> String {
        let start = if self.is_at_break { self.text.len() } else { self.last_start };
        self.end_message();
        self.text.split_off(start)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

/// What is not text is named, so that a reply does not lose it in silence.
pub(super) fn text_of(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(text) => text.text.clone(),
        ContentBlock::ResourceLink(link) => link.uri.clone(),
        ContentBlock::Image(_) => "[an image]".to_owned(),
        ContentBlock::Audio(_) => "[audio]".to_owned(),
        _ => "[an attachment]".to_owned(),
    }
}
