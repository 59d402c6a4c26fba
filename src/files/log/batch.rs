//! The frames that share one write and one sync.

use std::ops::Range;

use super::{LogAddress, frame::HEADER_BYTES};
use crate::model::codec::{self, Encode};

/// A buffer that has grown past this is given back after use.
const KEPT_CAPACITY_BYTES: usize = 4 << 20;

/// Frames whose headers are blank until the log knows where they go.
#[derive(Default)]
pub(crate) struct FrameBatch {
    pub(super) buffer: Vec<u8>,
    pub(super) frames: Vec<Range<usize>>,
    /// Where each frame's body was written.
    pub(super) addresses: Vec<LogAddress>,
}

impl FrameBatch {
    pub fn push(&mut self, record: &impl Encode) {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; HEADER_BYTES]);
        codec::encode(record, &mut self.buffer);
        self.frames.push(start..self.buffer.len());
    }

    /// Takes out the frames from `index` on, which have not been written, as a batch of their own.
    pub fn split_off(&mut self, index: usize) -> Self {
        let start = self.frames[index].start;
        let frames = self.frames.drain(index..).map(|frame| frame.start - start..frame.end - start);
        Self {
            frames: frames.collect(),
            buffer: self.buffer.split_off(start),
            addresses: Vec::new(),
        }
    }

    pub fn frame_count(&self) -> usize {
        self.frames.len()
    }

    pub fn size_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// The body of each frame that has been written, with its address.
    pub fn written(&self) -> impl Iterator<Item = (&[u8], LogAddress)> {
        let bodies = self.frames.iter().map(|f| &self.buffer[f.start + HEADER_BYTES..f.end]);
        bodies.zip(self.addresses.iter().copied())
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        self.buffer.shrink_to(KEPT_CAPACITY_BYTES);
        self.frames.clear();
        self.addresses.clear();
    }
}
