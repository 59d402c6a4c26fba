//! Every operation, defined once as a request and its reply.
//!
//! Applications use the methods of [`Store`](crate::Store), which build these. This module is for
//! code that carries operations somewhere else: a server, its client, or a replica.

mod access;
mod linger;
mod reads;
mod stamp;
mod upkeep;
mod writes;

use std::{pin::Pin, sync::Arc};

pub use access::{Access, Effect};
#[doc(hidden)]
pub use linger::Linger;
pub use reads::{Apps, Cursor, Expired, Find, Get, Limit, List, Page, SharedState, Users, Watch};
pub use stamp::Stamp;
pub use upkeep::{
    BackupPart, Close, Compact, Flush, GetStats, Purge, ReadBackup, Ready, Stats, Verified, Verify,
};
pub use writes::{
    Append, Create, Delete, EraseUser, Expire, Fork, Patch, PatchShared, Pop, Put, Rewind,
    SetDefaultTtl, SetTtl,
};

pub use crate::store::BackupWriter;
use crate::{Error, Event, Result, Session, SessionKey, State, Version, model::json};

/// The future of an operation. Dropping it does not undo a write that has been queued.
pub type Pending<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// What serves a [`Store`](crate::Store): the embedded engine, or a client of another process.
pub trait Backend: Send + Sync + 'static {
    /// Serves a request without blocking the calling thread.
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply>;

    /// Serves a request on the calling thread.
    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply>;

    /// Whether the engine runs in this process at present, so that no call waits for another process.
    fn runs_engine(&self) -> bool {
        false
    }

    /// The store's directory, if it has one on this machine.
    fn directory(&self) -> Option<&std::path::Path> {
        None
    }
}

/// A request that knows the type of its reply.
pub trait Operation: Into<Request> + Send + 'static {
    /// What the operation returns.
    type Output: Send + 'static;

    /// Unwraps the reply, unless it answers another operation.
    fn output(reply: Reply) -> Option<Self::Output>;
}

impl Request {
    /// The events of an append or a put, for code that carries them apart from the request's JSON.
    pub fn events_mut(&mut self) -> Option<&mut Vec<Event>> {
        match self {
            Self::Append(append) => Some(&mut append.events),
            Self::Put(put) => Some(&mut put.session.events),
            _ => None,
        }
    }
}

fn read<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        // Keeping track of the field is slow, so it is done only for the message.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(
            text,
        )) {
            Err(again) if again.path().iter().len() > 0 => {
                Error::invalid(format!("{:?} is not valid: {error}", again.path().to_string()))
            }
            _ => json::invalid(error),
        }
    })
}

fn unknown(name: &str) -> Error {
    Error::NotFound(format!("the operation {name:?}"))
}

macro_rules! operations {
    ($($name:ident $label:literal -> $output:ty,)*) => {
        /// Any operation.
        #[derive(Debug, Clone)]
        pub enum Request {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        /// The result of any operation.
        #[derive(Debug, Clone, PartialEq)]
        pub enum Reply {
            $(#[doc = concat!("Answers [`", stringify!($name), "`].")] $name($output),)*
        }

        impl Request {
            /// The name of every operation.
            pub const NAMES: &[&str] = &[$($label),*];

            /// The operation's name.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$name(_) => $label,)* }
            }

            /// Reads the request of the operation with this name. Bare `NaN` is accepted.
            pub fn from_json(name: &str, text: &str) -> Result<Self> {
                let text = json::quote_non_finite(text);
                match name {
                    $($label => read(&text).map(Self::$name),)*
                    _ => Err(unknown(name)),
                }
            }

            /// Appends the request, as a JSON object, to `out`.
            pub fn write_json(&self, out: &mut Vec<u8>) {
                match self { $(Self::$name(request) => json::write_value(request, out),)* }
            }
        }

        impl Reply {
            /// Reads the reply to the operation with this name.
            pub fn from_json(name: &str, text: &str) -> Result<Self> {
                match name {
                    $($label => read(text).map(Self::$name),)*
                    _ => Err(unknown(name)),
                }
            }

            /// Appends the reply, as JSON, to `out`.
            pub fn write_json(&self, out: &mut Vec<u8>) {
                match self { $(Self::$name(output) => json::write_value(output, out),)* }
            }
        }

        $(
            impl From<$name> for Request {
                fn from(operation: $name) -> Self {
                    Self::$name(operation)
                }
            }

            impl Operation for $name {
                type Output = $output;

                fn output(reply: Reply) -> Option<$output> {
                    if let Reply::$name(output) = reply { Some(output) } else { None }
                }
            }
        )*
    };
}

operations! {
    Create "create" -> Session,
    Append "append" -> Version,
    Put "put" -> Session,
    Delete "delete" -> bool,
    Patch "patch" -> Session,
    PatchShared "patch_shared" -> (),
    Rewind "rewind" -> Session,
    Pop "pop" -> Option<Event>,
    Fork "fork" -> Session,
    SetTtl "set_ttl" -> Session,
    SetDefaultTtl "set_default_ttl" -> (),
    Expire "expire" -> bool,
    EraseUser "erase_user" -> u64,
    Get "get" -> Option<Session>,
    List "list" -> Page,
    SharedState "shared_state" -> State,
    Find "find" -> Vec<SessionKey>,
    Apps "apps" -> Vec<String>,
    Users "users" -> Vec<String>,
    Watch "watch" -> (),
    Flush "flush" -> (),
    Compact "compact" -> (),
    Purge "purge" -> (),
    Verify "verify" -> Verified,
    Ready "ready" -> (),
    GetStats "stats" -> Stats,
    ReadBackup "read_backup" -> BackupPart,
    Expired "expired" -> Vec<SessionKey>,
    Close "close" -> (),
}
