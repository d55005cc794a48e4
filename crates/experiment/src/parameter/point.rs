//! What follows from a point's values.

use std::collections::BTreeMap;
use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::catalogue::{BLOCKING, SQPOLL_BACKEND};
use hotcold_model::choice::{Delivery, Engine, Hot, MessageKind, Protocol, Rate, Wait};
use hotcold_model::wire::load::Load;
use hotcold_model::wire::protocol::Messages;
use hotcold_model::wire::protocol::Request;
use hotcold_model::wire::server::Behaviour;
use hotcold_model::wire::sysctl::Sysctls;

use super::{Param, Point, Pool, Requirement};

impl Point {
    /// The pool's size.
    pub fn connections(&self) -> u32 {
        match self.pool {
            Pool::Connections(count) => count,
            Pool::Cold(count) => count + self.hot.of(count),
        }
    }

    /// The connections that issue requests at any moment.
    pub fn hot_count(&self) -> u32 {
        match self.pool {
            Pool::Connections(count) | Pool::Cold(count) => self.hot.of(count),
        }
    }

    /// The connections that are idle at any moment.
    pub fn cold_count(&self) -> u32 {
        self.connections().saturating_sub(self.hot_count())
    }

    /// The share of the pool that is hot.
    pub fn hot_ratio(&self) -> f64 {
        f64::from(self.hot_count()) / f64::from(self.connections())
    }

    /// What this point asks of the server.
    pub fn behaviour(&self) -> Behaviour {
        Behaviour {
            response_bytes: self.response_bytes.unwrap_or(0),
            delivery: self.delivery(),
            work: self.work.unwrap_or_default(),
            open_files: self.open_files.unwrap_or(0),
            threads: self.threads(),
            sharing: self.sharing.filter(|_| self.threads() > 1),
            max_events: self.max_events.unwrap_or(0),
            spins: self.server_wait == Some(Wait::Spin),
            busy_poll: self.busy_poll.unwrap_or_default(),
            cores: Vec::new(),
        }
    }

    /// Who gets a message back, if the connections are WebSockets.
    pub fn delivery(&self) -> Option<Delivery> {
        self.delivery.filter(|_| self.protocol == Protocol::WebSocket)
    }

    /// The size of a WebSocket message.
    pub fn message_bytes(&self) -> u32 {
        self.message.as_ref().map(|it| it.len() as u32).or(self.message_bytes).unwrap_or(0)
    }

    /// What the hot connections send, if they are WebSockets.
    pub fn messages(&self) -> Option<Messages> {
        Some(Messages {
            delivery: self.delivery()?,
            kind: self.message_kind.unwrap_or(MessageKind::Binary),
            bytes: self.message_bytes(),
            content: self.message.clone(),
            reply: self.reply.clone(),
        })
    }

    /// The request or the upgrade. `file` and `host` are for a point that names no path, or no host.
    pub fn request(&self, file: &str, host: &str) -> Request {
        let mut request = Request {
            method: self.method.clone(),
            target: self.path.as_deref().unwrap_or(file).into(),
            headers: self.headers.clone().map(|it| it.0).unwrap_or_default(),
        };
        if ["POST", "PUT", "PATCH"].contains(&&*self.method) {
            request = request.or_header("Content-Length", "0");
        }
        request.or_header("Host", host)
    }

    /// The name in TLS for this request, if the connections use TLS.
    pub fn tls_name(&self, request: &Request) -> Option<String> {
        self.server_name.clone().or(request.host().map(str::to_lowercase)).filter(|_| self.tls)
    }

    /// The most connections that each of its clients opens in a second.
    pub fn connect_rate_of_client(&self) -> Option<f64> {
        self.connect_rate.map(|rate| rate / f64::from(self.clients()))
    }

    /// The rate of an open loop, unless a search has to find it.
    pub fn offered_per_s(&self) -> Option<f64> {
        if let Some(Rate::PerSecond(rate)) = self.rate { Some(rate) } else { None }
    }

    /// Whether its own parameters do their part in meeting the requirement.
    pub fn meets(&self, requirement: Requirement) -> bool {
        match requirement {
            Requirement::OpenLoop => self.rate.is_some(),
            Requirement::Search => self.rate == Some(Rate::Max),
            Requirement::WebSocket => self.protocol == Protocol::WebSocket,
            Requirement::SizedReplies | Requirement::Http => self.protocol == Protocol::Http,
            Requirement::Tls => self.tls,
            Requirement::AnyPath => !self.is_bare(),
            Requirement::OwnMessage => {
                self.protocol == Protocol::WebSocket && self.message.is_some()
            }
            _ => true,
        }
    }

    /// Whether it follows a script over TCP, and so sends no HTTP at all.
    pub fn is_bare(&self) -> bool {
        self.script.as_ref().is_some_and(|it| !it.is_over_websocket)
    }

    /// Whether its HTTP requests have a body.
    pub fn has_body(&self) -> bool {
        self.body.is_some() || self.body_file.is_some()
    }

    /// Whether the cold connections are part of the load, so that it cannot rest between slices.
    pub fn measures_cold(&self) -> bool {
        self.hot_count() == 0 || self.heartbeat.is_some() || self.reopening().is_some()
    }

    /// The parameter that has it open lost connections again, if one does.
    pub fn reopening(&self) -> Option<Param> {
        self.storm.map(|_| Param::Storm).or(self.reconnect.then_some(Param::Reconnect))
    }

    /// The threads that serve in one server process.
    pub fn threads(&self) -> u32 {
        self.server_threads.unwrap_or(1)
    }

    /// The cores that one process of this server wants: one for each thread, and each SQPOLL thread.
    pub fn cores_wanted(&self, server: &str) -> u32 {
        let has_sqpoll = server == SQPOLL_BACKEND && self.server_wait == Some(Wait::Spin);
        self.threads() * if has_sqpoll { 2 } else { 1 }
    }

    /// The sysctls that it sets, by name.
    pub fn sysctls(&self) -> Sysctls {
        self.by_name(|param| matches!(param, Param::Sysctl(_)))
    }

    /// Its variables, by name.
    pub fn variables(&self) -> BTreeMap<String, String> {
        self.by_name(|param| matches!(param, Param::Variable(_)))
    }

    fn by_name(&self, is_wanted: fn(&Param) -> bool) -> BTreeMap<String, String> {
        let wanted = self.named.iter().filter(|(param, _)| is_wanted(param));
        wanted.map(|(param, value)| (param.label().into(), value.clone())).collect()
    }

    /// What this point asks of the client.
    pub fn load(&self, id: usize, seed: u64, warmup: Duration) -> Load {
        Load {
            id,
            hot: self.hot_count(),
            measures_cold: self.measures_cold(),
            heartbeat: self.heartbeat.map(|period| period.0),
            storm: self.storm.map(|delay| delay.0),
            reconnects: self.reconnect,
            rotation: self.rotation,
            skew: self.skew,
            placement: self.placement,
            rate: self.offered_per_s().zip(self.arrivals),
            phase: 0.0,
            requests_per_connection: self.requests_per_connection,
            pipeline: self.pipeline,
            blocking: self.generator == BLOCKING,
            spins: self.client_wait == Some(Wait::Spin),
            engine: self.client_engine.unwrap_or(Engine::Poller),
            seed,
            warmup,
        }
    }

    /// The number of client processes. The plan replaces `"auto"` with a number.
    pub fn clients(&self) -> u32 {
        self.client_workers.unwrap_or(1)
    }

    /// Refuses a hot set that does not fit its pool.
    pub fn check_pool(&self) -> Result<(), Problem> {
        match (self.pool, self.hot) {
            (Pool::Cold(_), Hot::Percent(_)) => Err(Problem::new(
                format!("`cold` needs a hot count, but `hot` is the share {}", self.hot),
                "write a count such as `hot = 20`, or size the pool with `connections`",
            )),
            (Pool::Connections(pool), Hot::Count(hot)) if hot > pool => Err(Problem::new(
                format!("{hot} hot connections do not fit in a pool of {pool}"),
                "lower `hot` or raise `connections`",
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use hotcold_model::choice::Arrivals;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_parts_of_a_load_add_up_and_offer_each_slot_the_same(hot in 1u32..50, clients in 1usize..9) {
            let rate = Some((1000.0, Arrivals::Poisson));
            let load = Load { hot, rate, ..Point::default().load(0, 1, Duration::ZERO) };
            let parts: Vec<Load> = (0..clients).map(|client| load.part(clients, client)).collect();
            prop_assert_eq!(parts.iter().map(|part| part.hot).sum::<u32>(), hot);
            for part in parts {
                let offered = part.rate.map_or(0.0, |(rate, _)| rate);
                prop_assert!((offered - 1000.0 * f64::from(part.hot) / f64::from(hot)).abs() < 1e-9);
            }
        }
    }
}
