//! Counts of what a simulation tried.

use std::ops::AddAssign;

macro_rules! tally {
    ($($(#[$doc:meta])* $field:ident,)*) => {
        /// What a simulation tried.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
        pub struct Tally {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl Tally {
            /// The names of what was never tried.
            pub fn untried(&self) -> Vec<&'static str> {
                let counts = [$((stringify!($field), self.$field),)*];
                counts.into_iter().filter(|(_, count)| *count == 0).map(|(name, _)| name).collect()
            }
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
    /// Those among them whose receipt a compaction had moved to a file.
    retries_answered_from_files,
    /// Retries that came after the window, and failed with `outcome_unknown`.
    forgotten_retries,
    /// Packs that a compaction began because its previous one was full.
    pack_rollovers,
    /// Batches of relocations that followed another in the same compaction.
    later_relocation_batches,
    /// Sessions that a compaction dropped from memory.
    unloaded_sessions,
    /// Sessions that a write brought back from the catalog.
    loaded_sessions,
    /// Compactions that left a catalog at least three pages deep.
    deep_catalogs,
    /// How many pieces of large values compactions added, on balance.
    stored_pieces,
    /// How many they dropped, on balance.
    collected_pieces,
    /// Purges after which every file was searched for removed values.
    searched_purges,
    /// Batches of sessions in memory whose slots a sweep had moved.
    batches_moved_by_sweeps,
    /// Crashes while a purge erased parts of files.
    crashes_in_erasure,
    /// Groups of writes that came while a checkpoint was being written.
    writes_in_checkpoints,
    /// Those that came while a sweep was being written.
    writes_in_sweeps,
    /// Those that came while the result of a checkpoint was being installed.
    writes_in_checkpoint_installs,
    /// Those that came while the result of a sweep was being installed.
    writes_in_sweep_installs,
    /// Those that came between the parts of a large put.
    writes_in_puts,
    /// Comparisons of the store with a copy that was built from its change feed.
    checked_mirrors,
    /// How often the reader of that feed was told to start again.
    mirror_restarts,
    /// Crashes after the first part of a large put, and before its end.
    crashes_in_puts,
}
