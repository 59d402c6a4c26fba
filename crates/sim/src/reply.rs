//! Replies, compared in every detail.

use sessiondb::{Event, Session, Version, transport::Reply};

/// A reply, with what its own equality leaves out: the positions of events, and the order of keys.
#[derive(Debug, Clone)]
pub(crate) struct ExactReply {
    pub reply: Reply,
    pub positions: Vec<u64>,
}

fn sessions(reply: &Reply) -> &[Session] {
    use Reply::*;
    match reply {
        Create(one) | Put(one) | Patch(one) | Rewind(one) | Fork(one) | Rewrite(one)
        | SetTtl(one) | Get(Some(one)) => std::slice::from_ref(one),
        List(page) => &page.sessions,
        _ => &[],
    }
}

impl ExactReply {
    /// The version of the first session in the reply, if it has one.
    pub fn version(&self) -> Option<Version> {
        sessions(&self.reply).first().map(|session| session.version)
    }
}

impl From<Reply> for ExactReply {
    fn from(reply: Reply) -> Self {
        let positions = match &reply {
            Reply::Pop(event) => event.iter().map(Event::position).collect(),
            reply => sessions(reply).iter().flat_map(|s| &s.events).map(Event::position).collect(),
        };
        Self { reply, positions }
    }
}

impl PartialEq for ExactReply {
    fn eq(&self, other: &Self) -> bool {
        let mut pairs = sessions(&self.reply).iter().zip(sessions(&other.reply));
        (&self.positions, &self.reply) == (&other.positions, &other.reply)
            && pairs.all(|(a, b)| a.state.iter().eq(b.state.iter()))
    }
}
