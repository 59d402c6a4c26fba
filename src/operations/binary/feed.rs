//! The binary forms of the change feed's pages and of a search's hits.

use super::form::{Binary, Reader, malformed};
use crate::{
    Event, FeedAction, FeedChange, FeedPage, Hit, Hits, Result, Snippet, State, StoredPatch,
    model::{Malformed, codec},
};

impl Binary for FeedPage {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(&self.cursor, self.has_more, self.changes.len()), out);
        self.changes.iter().for_each(|change| change.write(out));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (cursor, has_more) = reader.read()?;
        Ok(Self { cursor, has_more, changes: reader.read_list()? })
    }
}

impl Binary for FeedChange {
    fn write(&self, out: &mut Vec<u8>) {
        let Self { cursor, time, key, incarnation, action } = self;
        codec::encode(&(cursor, time, key, incarnation), out);
        action.write(out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (cursor, time, key, incarnation) = reader.read()?;
        Ok(Self { cursor, time, key, incarnation, action: FeedAction::read(reader)? })
    }
}

impl Binary for FeedAction {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&self.name(), out);
        match self {
            Self::Create | Self::Delete | Self::Expire | Self::EraseUser => {}
            Self::Fork { source_id } => codec::encode(source_id, out),
            Self::Append { event, is_inherited } => {
                codec::encode(is_inherited, out);
                event.write(out);
            }
            Self::Patch(StoredPatch { position, timestamp, is_initial, removed, set }) => {
                codec::encode(&(position, timestamp, is_initial, removed), out);
                set.write(out);
            }
            Self::Rewind { position } => codec::encode(position, out),
            Self::AppState(state) | Self::UserState(state) => state.write(out),
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(match reader.read()? {
            "create" => Self::Create,
            "fork" => Self::Fork { source_id: reader.read()? },
            "append" => Self::Append { is_inherited: reader.read()?, event: Event::read(reader)? },
            "patch" => {
                let (position, timestamp, is_initial, removed) = reader.read()?;
                let set = State::read(reader)?;
                Self::Patch(StoredPatch { position, timestamp, is_initial, removed, set })
            }
            "rewind" => Self::Rewind { position: reader.read()? },
            "delete" => Self::Delete,
            "expire" => Self::Expire,
            "erase_user" => Self::EraseUser,
            "app_state" => Self::AppState(State::read(reader)?),
            "user_state" => Self::UserState(State::read(reader)?),
            _ => return Err(malformed(Malformed("a change is of an unknown type"))),
        })
    }
}

impl Binary for Hits {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(self.next, self.hits.len()), out);
        self.hits.iter().for_each(|hit| hit.write(out));
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { next: reader.read()?, hits: reader.read_list()? })
    }
}

impl Binary for Hit {
    fn write(&self, out: &mut Vec<u8>) {
        codec::encode(&(&self.key, &self.author, &self.snippet.parts), out);
        self.event.write(out);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let (key, author, parts) = reader.read()?;
        Ok(Self { key, author, snippet: Snippet { parts }, event: Event::read(reader)? })
    }
}
