//! Measures what idle connections cost select, poll, epoll and other event mechanisms.
fn main() {}
