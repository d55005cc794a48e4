//! The bytes of HTTP and WebSocket, for clients and for servers, and those of a client's scripts.
//!
//! It must not know sockets or clocks.

#![forbid(unsafe_code)]

pub mod dialogue;
pub mod http;
mod needle;
pub mod request;

pub mod responder;
pub mod websocket;
