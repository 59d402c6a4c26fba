//! What other crates call: the [`Store`], and the modules that gather the rest of the public names.

mod backup;
mod call;
mod feed;
mod follow;
pub mod op;
mod reads;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "transport")]
pub mod transport;
mod writes;

pub use call::Call;
pub use feed::Feed;
pub use follow::{Follow, Update};
pub use store::Store;
