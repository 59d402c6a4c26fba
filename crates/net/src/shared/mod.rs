//! A directory that several processes have open at once.
//!
//! One process, the *holder*, has the holder lock and runs the engine. It serves the others, its
//! *guests*, on a socket in the directory. A process that was opened as a reader does not take the
//! lock: while there is no holder, it reads the files by itself.
//!
//! When the holder closes the store or dies, the directory is handed over like this:
//!
//! 1. A guest's attempt at a call gets no answer. Its `participant` clears its `current_role`, and
//!    the client's retry loop makes another attempt.
//! 2. That attempt finds no role, and so holds an `election`: it tries to take the `holder_lock`.
//! 3. The guest that gets the lock listens on the `socket` and opens the engine. Calls from other
//!    guests wait in the `guest_service` until the engine is open.
//! 4. The others become its guests. Each retried write has the same request id as before, so the
//!    engine does not apply it again if the old holder had stored it.
//!
//! `backend` is where the calls of a `Store` come in, and `role` lists what a process can be.

mod backend;
mod current_role;
mod election;
mod guest_service;
mod holder_lock;
mod participant;
mod purging;
mod role;
mod socket;

pub(crate) use backend::DirectoryBackend;
