//! The table of all operations, at the end of this file, and what is generated from it.
//!
//! A line in the table is all that a server, its client, the OpenAPI document and a replica need
//! in order to carry an operation.

#[cfg(feature = "transport")]
use super::binary::{Binary, Reader};
use super::{
    Access, Effect, Stamp, command, feed,
    reads::{self, Read},
    search, upkeep,
    write::Write,
    writes,
};
#[cfg(feature = "transport")]
use crate::{Error, model::json};
use crate::{
    Event, FeedPage, Hits, Page, Result, Session, SessionKey, State, StoredPatch, Timestamp,
    Version,
};

/// A request that knows the type of its reply.
pub trait Operation: Into<Request> + Send + 'static {
    /// What the operation returns.
    type Output: Send + 'static;

    /// Unwraps the reply, unless it answers another operation.
    fn output(reply: Reply) -> Option<Self::Output>;
}

/// A checked write of any kind.
pub(crate) type Command = command::Command<Reply>;

/// A request, sorted by the section of the table that it is in.
pub(crate) enum Classified {
    Write(Command),
    Read(ReadRequest),
    Upkeep(UpkeepRequest),
}

/// The JSON schemas of one operation.
#[cfg(feature = "transport")]
#[derive(Debug)]
pub struct OperationSchema {
    /// The operation's name.
    pub name: &'static str,
    /// What it does to a store.
    pub effect: Effect,
    /// The schema of its request, whose description says what it does.
    pub request: schemars::Schema,
    /// The schema of its reply.
    pub reply: schemars::Schema,
}

/// Generates what depends on an operation's section, and passes all of them on to `any_operation!`.
macro_rules! operations {
    (
        writes { $($write_module:ident :: $write:ident $write_name:literal -> $write_reply:ty,)* }
        reads { $($read_module:ident :: $read:ident $read_name:literal -> $read_reply:ty,)* }
        upkeep { $($upkeep_module:ident :: $upkeep:ident $upkeep_name:literal -> $upkeep_reply:ty,)* }
    ) => {
        any_operation! {
            $(Write $write_module::$write $write_name -> $write_reply,)*
            $(Read $read_module::$read $read_name -> $read_reply,)*
            $(Upkeep $upkeep_module::$upkeep $upkeep_name -> $upkeep_reply,)*
        }

        pub(crate) enum ReadRequest {
            $($read($read_module::$read),)*
        }

        pub(crate) enum UpkeepRequest {
            $($upkeep($upkeep_module::$upkeep),)*
        }

        impl Request {
            /// Where the request reaches, and what it does there.
            pub fn access(&self) -> Access<'_> {
                match self {
                    $(Self::$write(write) => Access { app: write.app(), effect: Effect::Write },)*
                    $(Self::$read(read) => Access { app: read.app(), effect: Effect::Read },)*
                    $(Self::$upkeep(_) => Access { app: None, effect: Effect::Upkeep },)*
                }
            }

            /// Sorts the request, and checks it if it is a write. Only then is `now` called.
            pub(crate) fn classify(
                self,
                stamp: Stamp,
                now: impl FnOnce() -> Timestamp,
            ) -> Result<Classified> {
                Ok(match self {
                    $(Self::$write(write) => {
                        Classified::Write(Command::new(write, stamp, now(), Reply::$write)?)
                    })*
                    $(Self::$read(read) => Classified::Read(ReadRequest::$read(read)),)*
                    $(Self::$upkeep(work) => Classified::Upkeep(UpkeepRequest::$upkeep(work)),)*
                })
            }
        }
    };
}

/// Generates what is the same for every operation.
macro_rules! any_operation {
    ($($effect:ident $module:ident :: $operation:ident $name:literal -> $reply:ty,)*) => {
        /// Any operation.
        #[derive(Debug, Clone)]
        pub enum Request {
            $(#[doc = concat!("The operation `", $name, "`.")] $operation($module::$operation),)*
        }

        /// The result of any operation.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Reply {
            $(#[doc = concat!("Answers `", $name, "`.")] $operation($reply),)*
        }

        $(
            impl From<$module::$operation> for Request {
                fn from(operation: $module::$operation) -> Self {
                    Self::$operation(operation)
                }
            }

            impl Operation for $module::$operation {
                type Output = $reply;

                fn output(reply: Reply) -> Option<$reply> {
                    if let Reply::$operation(output) = reply { Some(output) } else { None }
                }
            }
        )*

        #[cfg(feature = "transport")]
        impl Request {
            /// The name of every operation.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The operation's name.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$operation(_) => $name,)* }
            }

            /// Reads the request of the operation with this name. Bare `NaN` is accepted.
            pub fn from_json(name: &str, text: &str) -> Result<Self> {
                let text = json::quote_non_finite(text);
                match name {
                    $($name => json::read_fields(&text).map(Self::$operation),)*
                    _ => Err(unknown_operation(name)),
                }
            }

            /// Appends the request, as a JSON object, to `out`.
            pub fn write_json(&self, out: &mut Vec<u8>) {
                match self { $(Self::$operation(request) => json::write_value(request, out),)* }
            }

            /// The schemas of every operation. The types that they share are added to `generator`.
            pub fn schemas(generator: &mut schemars::SchemaGenerator) -> Vec<OperationSchema> {
                vec![$(OperationSchema {
                    name: $name,
                    effect: Effect::$effect,
                    request: <$module::$operation as schemars::JsonSchema>::json_schema(generator),
                    reply: generator.subschema_for::<$reply>(),
                },)*]
            }
        }

        #[cfg(feature = "transport")]
        impl Reply {
            /// Appends the reply, as JSON, to `out`.
            pub fn write_json(&self, out: &mut Vec<u8>) {
                match self { $(Self::$operation(reply) => json::write_value(reply, out),)* }
            }

            /// Reads the binary form of the reply to the operation with this name.
            pub fn from_binary(name: &str, bytes: &bytes::Bytes) -> Result<Self> {
                match name {
                    $($name => Reader::new(bytes).read_last().map(Self::$operation),)*
                    _ => Err(unknown_operation(name)),
                }
            }

            /// Appends the reply's binary form to `out`.
            pub fn write_binary(&self, out: &mut Vec<u8>) {
                match self { $(Self::$operation(reply) => reply.write(out),)* }
            }
        }
    };
}

#[cfg(feature = "transport")]
fn unknown_operation(name: &str) -> Error {
    Error::NotFound(format!("the operation {name:?}"))
}

#[cfg(feature = "transport")]
impl Request {
    /// Whether it only waits for a change, and so is answered late.
    pub fn is_watch(&self) -> bool {
        self.reply_if_watch().is_some()
    }

    /// The reply that a watch can be given at any time.
    pub fn reply_if_watch(&self) -> Option<Reply> {
        match self {
            Self::Watch(_) => Some(Reply::Watch(())),
            Self::WatchChanges(_) => Some(Reply::WatchChanges(())),
            _ => None,
        }
    }

    /// The events of an append or a put, for code that carries them apart from the request's JSON
    /// because that is faster. Any other request keeps all of its fields in its JSON.
    pub fn events_mut(&mut self) -> Option<&mut Vec<Event>> {
        if let Self::Append(append) = self {
            return Some(&mut append.events);
        }
        if let Self::Put(put) = self {
            return Some(&mut put.session.events);
        }
        None
    }
}

// Each line gives the request's type, its name in URLs and messages, and the type of its reply.
// The section says what a token must be allowed to do, whichever module defines the request: `verify`
// only reads, and `flush` takes its turn among the writes but changes nothing that a read shows.
operations! {
    writes {
        writes::Create "create" -> Session,
        writes::Append "append" -> Version,
        writes::Put "put" -> Session,
        writes::Delete "delete" -> bool,
        writes::Patch "patch" -> Session,
        writes::PatchShared "patch_shared" -> (),
        writes::Rewind "rewind" -> Session,
        writes::Pop "pop" -> Option<Event>,
        writes::Fork "fork" -> Session,
        writes::Rewrite "rewrite" -> Session,
        writes::SetTtl "set_ttl" -> Session,
        writes::SetDefaultTtl "set_default_ttl" -> (),
        writes::SetRetention "set_retention" -> (),
        writes::SetIndexedKeys "set_indexed_keys" -> (),
        writes::SaveCursor "save_cursor" -> (),
        writes::Expire "expire" -> bool,
        writes::EraseUser "erase_user" -> u64,
    }
    reads {
        reads::Get "get" -> Option<Session>,
        reads::Patches "patches" -> Vec<StoredPatch>,
        reads::List "list" -> Page,
        reads::SharedState "shared_state" -> State,
        reads::Find "find" -> Vec<SessionKey>,
        reads::Apps "apps" -> Vec<String>,
        reads::Users "users" -> Vec<String>,
        reads::Watch "watch" -> (),
        search::Search "search" -> Hits,
        feed::Changes "changes" -> FeedPage,
        feed::WatchChanges "watch_changes" -> (),
        reads::Expired "expired" -> Vec<SessionKey>,
        upkeep::Verify "verify" -> upkeep::Verified,
        upkeep::Ready "ready" -> (),
        upkeep::GetStats "stats" -> upkeep::Stats,
        upkeep::ReadBackup "read_backup" -> upkeep::BackupPart,
    }
    upkeep {
        writes::Flush "flush" -> (),
        upkeep::Compact "compact" -> (),
        upkeep::Purge "purge" -> (),
        upkeep::Close "close" -> (),
    }
}
