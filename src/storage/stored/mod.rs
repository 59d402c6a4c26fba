//! What the store keeps of sessions, apps, users and writes, whether in memory or in the catalog.

mod feed;
mod history;
mod owner;
mod receipt;
mod session;
mod store_meta;
pub(crate) mod value_tag;

pub(crate) use feed::{Consumer, ConsumerName, Marker, MarkerKind, Runs};
pub(crate) use history::{History, LoggedEntry};
pub(crate) use owner::{Counts, Owner, OwnerKey, OwnerRef};
pub(crate) use receipt::{Receipt, ReceiptClock};
pub(crate) use session::{Basis, SessionHead, SessionMeta, SessionView, StoredSession};
pub(crate) use store_meta::{AppRetention, DefaultTtl, StoreMeta, Totals};
pub(crate) use value_tag::{IndexedKeys, ValueTag};
