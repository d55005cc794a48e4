//! Ends a pool's WebSockets as their protocol asks, so that no server logs them as broken.

use std::io::ErrorKind;
use std::time::Duration;

use hotcold_sys::clock::now_ns;

use super::Client;

/// A worker is killed if it takes much longer to exit.
const CLOSING_LIMIT: Duration = Duration::from_secs(1);
/// A server that has been silent for this long is not going to answer.
const SILENCE: Duration = Duration::from_millis(100);

impl Client {
    /// Sends each WebSocket a close frame, and gives the server a moment to close its ends.
    pub fn close(&mut self) {
        let pool = &mut self.pool;
        let mut open = (0..pool.connections.len() as u32).filter(|it| pool.send_close(*it)).count();
        let end_ns = now_ns() + CLOSING_LIMIT.as_nanos() as u64;
        while open > 0 && now_ns() < end_ns {
            if pool.poll(&mut self.events, Some(SILENCE)).is_err() || self.events.is_empty() {
                return;
            }
            for index in self.events.iter().filter_map(|it| u32::try_from(it.token().0).ok()) {
                loop {
                    match pool.receive(index, &mut self.buffer) {
                        Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                        Ok(received) if !received.has_ended && now_ns() < end_ns => {}
                        _ => {
                            pool.close(index);
                            open = open.saturating_sub(1);
                            break;
                        }
                    }
                }
            }
        }
    }
}
