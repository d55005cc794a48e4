//! The bytes of HTTP and WebSocket, for clients and for servers.
//!
//! It must not know sockets or clocks.

#![forbid(unsafe_code)]

pub mod http;
pub mod request;
pub mod requests;
pub mod responder;
pub mod websocket;
