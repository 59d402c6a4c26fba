//! The module's allocator: the system's in a program, and mimalloc while it is the `sessiondb` command.
//!
//! A server allocates requests on one thread and frees them on another, which the system's allocator
//! does slowly. But mimalloc reserves a gigabyte of addresses, which a program's own limits may forbid.

#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicBool, Ordering},
};

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;
static USES_MIMALLOC: AtomicBool = AtomicBool::new(false);

/// Makes all later allocations as the command that `cargo` builds does.
pub fn use_mimalloc() {
    USES_MIMALLOC.store(true, Ordering::Release);
}

struct Allocator;

fn for_new_blocks() -> &'static dyn GlobalAlloc {
    if USES_MIMALLOC.load(Ordering::Acquire) { &MiMalloc } else { &System }
}

fn owner_of(block: *mut u8) -> &'static dyn GlobalAlloc {
    // SAFETY: mimalloc takes any address here, and does not read from it.
    let is_mimallocs = || unsafe { libmimalloc_sys::mi_any_heap_contains(block.cast()) };
    if USES_MIMALLOC.load(Ordering::Acquire) && is_mimallocs() { &MiMalloc } else { &System }
}

// SAFETY: each call is passed on unchanged, and a block always goes back to the allocator that made it.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises hold for either allocator.
        unsafe { for_new_blocks().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`.
        unsafe { for_new_blocks().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size_bytes: usize) -> *mut u8 {
        // SAFETY: as in `alloc`, and the block is this allocator's.
        unsafe { owner_of(block).realloc(block, layout, size_bytes) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as in `realloc`.
        unsafe { owner_of(block).dealloc(block, layout) }
    }
}
