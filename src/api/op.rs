//! The request of each operation.
//!
//! The methods of [`Store`](crate::Store) build these, and most programs need nothing else. To build
//! one yourself, start from its `new` or `default`, set its fields, and pass it to
//! [`Store::call`](crate::Store::call). A later release may add fields.

pub use crate::{
    model::Limit,
    operations::{
        Operation, Pending,
        feed::{Changes, WatchChanges},
        reads::{Apps, Expired, Find, Get, List, Patches, SharedState, Users, Watch},
        search::Search,
        upkeep::{Close, Compact, GetStats, Purge, Ready, Verify},
        writes::*,
    },
};
