//! The responder, in memory.
