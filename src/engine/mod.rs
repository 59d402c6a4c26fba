//! The embedded engine: it holds the directory, and serves every operation.
//!
//! | Part | Owns | Job |
//! |---|---|---|
//! | [`live::LiveState`] | the projections and the open files | what readers see |
//! | [`commit::Writer`] | the queue and the log | makes writes durable, and applies them |
//! | [`compactions::Compactions`] | the compactor | compacts and purges, when due or asked |
//! | [`expiry::Expiry`] | | deletes what has expired |
//! | [`clock::StoreClock`] | the store's time | keeps it steady when the wall clock steps |
//! | [`watchers::Watchers`] | those who wait for a change | wakes them |
//! | [`backups::Backups`] | the backups being read | serves their parts |
//! | [`search::SearchSlot`] | the search index, if there is one | passes searches and purges on to it |
//!
//! [`parts::Engine`] opens, joins and closes these, and [`routes`] sends each request to one.
//!
//! Locks are taken in this order: large put, compactor, image, committer, queue or live state, watchers.

mod background;
mod backups;
mod clock;
mod clock_step;
mod commit;
mod compactions;
#[cfg(feature = "testing")]
mod driver;
mod embedded;
mod expiry;
mod feed;
mod install;
mod large_puts;
mod leases;
mod live;
mod long_replies;
mod migration;
mod options;
mod parts;
mod reads;
mod routes;
mod schedule;
mod search;
mod stages;
mod verify;
mod watchers;

#[cfg(feature = "transport")]
pub use commit::GroupWindow;
#[cfg(feature = "testing")]
pub use driver::Driver;
pub(crate) use embedded::Embedded;
#[cfg(feature = "transport")]
pub use options::REPLICA_FILE;
pub use options::{Durability, Options};
#[cfg(feature = "testing")]
pub use stages::Stage;
