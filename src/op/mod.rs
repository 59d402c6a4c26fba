//! Every operation, defined once as a request and its reply.
//!
//! Applications use the methods of [`Store`](crate::Store), which build these. This module is for
//! code that carries operations somewhere else: a server, its client, or a replica.

mod reads;
mod stamp;
mod upkeep;
mod writes;

use std::{pin::Pin, sync::Arc};

pub use reads::{
    Apps, Cursor, Expired, Get, GetEvent, Limit, List, Page, SharedState, Users, Watch,
};
pub use stamp::Stamp;
pub use upkeep::{
    BackupPart, Close, Compact, Flush, GetStats, Purge, ReadBackup, Stats, Verified, Verify,
};
pub use writes::{
    Append, Create, Delete, EraseUser, Expire, Fork, Patch, PatchShared, Pop, Put, Rewind,
    SetDefaultTtl, SetTtl,
};

pub use crate::store::BackupWriter;
use crate::{Event, Result, Session, SessionKey, State, Version};

/// The future of an operation. Dropping it does not undo a write that has been queued.
pub type Pending<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// What serves a [`Store`](crate::Store): the embedded engine, or a client of another process.
pub trait Backend: Send + Sync + 'static {
    /// Serves a request without blocking the calling thread.
    fn call(self: Arc<Self>, request: Request, stamp: Stamp) -> Pending<Reply>;

    /// Serves a request on the calling thread.
    fn call_blocking(&self, request: Request, stamp: Stamp) -> Result<Reply>;
}

/// A request that knows the type of its reply.
pub trait Operation: Into<Request> + Send + 'static {
    /// What the operation returns.
    type Output: Send + 'static;

    /// Unwraps the reply, unless it answers another operation.
    fn output(reply: Reply) -> Option<Self::Output>;
}

macro_rules! operations {
    ($($name:ident -> $output:ty,)*) => {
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
    Create -> Session,
    Append -> Version,
    Put -> Session,
    Delete -> bool,
    Patch -> Session,
    PatchShared -> (),
    Rewind -> Session,
    Pop -> Option<Event>,
    Fork -> Session,
    SetTtl -> Session,
    SetDefaultTtl -> (),
    Expire -> bool,
    EraseUser -> u64,
    Get -> Option<Session>,
    GetEvent -> Option<Event>,
    List -> Page,
    SharedState -> State,
    Apps -> Vec<String>,
    Users -> Vec<String>,
    Watch -> (),
    Flush -> (),
    Compact -> (),
    Purge -> (),
    Verify -> Verified,
    GetStats -> Stats,
    ReadBackup -> BackupPart,
    Expired -> Vec<SessionKey>,
    Close -> (),
}
