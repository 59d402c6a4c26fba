//! Tells a test how far long work has got, at moments when other writes can go on.

#[cfg(feature = "testing")]
use std::sync::OnceLock;

/// What a compaction or a large put is about to do. It holds no lock that a small write needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Save the image that it has just taken.
    Checkpoint,
    /// Sweep the newest snapshot.
    Sweep,
    /// Make one change that points the live state at the result of a checkpoint or a sweep.
    Install,
    /// Point a batch of sessions or owners at that result. An `Install` follows.
    Batch,
    /// Erase the unused parts of files.
    Erasure,
    /// Store a part of a large put, or its last record.
    PutPart,
}

#[derive(Default)]
pub(super) struct StageHook {
    #[cfg(feature = "testing")]
    pub hook: OnceLock<Box<dyn Fn(Stage) + Send + Sync>>,
}

impl StageHook {
    #[cfg_attr(not(feature = "testing"), expect(unused_variables))]
    pub fn before(&self, stage: Stage) {
        #[cfg(feature = "testing")]
        if let Some(hook) = self.hook.get() {
            hook(stage);
        }
    }
}
