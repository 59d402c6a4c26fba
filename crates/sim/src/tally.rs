//! Counts of what a simulation tried.

use std::ops::AddAssign;

macro_rules! tally {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What a simulation tried.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
        pub struct Tally {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl AddAssign for Tally {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

tally! {
    /// Seeds.
    runs,
    /// Writes of every kind.
    writes,
    /// Compactions and purges.
    compactions,
    /// Recoveries from a power loss.
    power_losses,
    /// Recoveries from the death of the process.
    kills,
    /// The crashes that came during recovery.
    crashes_in_recovery,
    /// The recoveries that cut a torn tail.
    torn_tails,
    /// I/O errors and full disks.
    failed_steps,
    /// Bits that were flipped at rest.
    flipped_bits,
    /// Reads of the disk that failed.
    failed_reads,
    /// Writes that were refused because the disk was nearly full.
    refused_writes,
    /// Steps of the wall clock.
    clock_steps,
    /// Late retries that were answered from their receipt.
    remembered_retries,
    /// Late retries whose receipt had been evicted, and which failed with `outcome_unknown`.
    forgotten_retries,
    /// Packs that a compaction began because its previous one was full.
    pack_rollovers,
    /// Batches of relocations that followed another in the same compaction.
    later_relocation_batches,
}
