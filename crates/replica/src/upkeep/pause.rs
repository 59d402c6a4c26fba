//! The pause between two rounds of upkeep.

use std::time::Duration;

/// The length is random, so that two nodes seldom start the same work at the same moment.
pub(super) async fn about_a_second() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(500..1500))).await;
}
