//! The bytes that a hot connection sends, built once.

use std::ops::Range;

use hotcold_model::wire::load::Request;

/// A pipeline of requests, followed by one that asks the server to close.
pub struct Requests {
    bytes: Vec<u8>,
    each: usize,
    depth: usize,
}

impl Requests {
    pub fn new(request: &Request, depth: u32) -> Self {
        let fields: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{} {} HTTP/1.1\r\n{fields}", request.method, request.target);
        let (plain, depth) = (format!("{head}\r\n"), depth as usize);
        let bytes = format!("{}{head}Connection: close\r\n\r\n", plain.repeat(depth)).into_bytes();
        Self { bytes, each: plain.len(), depth }
    }

    /// The byte range of `count` requests. With `closing`, the last one asks the server to close.
    pub fn batch(&self, count: u32, closing: bool) -> Range<usize> {
        let count = count as usize;
        if closing {
            (self.depth + 1 - count) * self.each..self.bytes.len()
        } else {
            0..count * self.each
        }
    }

    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }
}
