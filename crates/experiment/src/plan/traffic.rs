//! Refuses combinations of protocol, heartbeats, skew and search that cannot work.

use std::time::Duration;

use hotcold_model::Problem;
use hotcold_model::catalogue::{GeneratorKind, ServerKind};
use hotcold_model::choice::{Delivery, Placement, Protocol, Rate, Rotation};
use hotcold_model::status::Statuses;
use hotcold_model::template::{Numbers, Template};
use hotcold_model::wire::protocol::STAMP_BYTES;
use hotcold_protocol::websocket::MAX_BROADCAST_BYTES;

use super::workers::Refusal;
use crate::parameter::{MAX_RESPONSE_BYTES, Param, Point};

/// Each broadcast in flight keeps a bit for each connection.
const MAX_BROADCASTERS: u32 = 1024;

const APART: &str = "or put the two in separate [[case]] tables";

/// Returns the first of these refusals whose condition holds.
macro_rules! refuse_if {
    ($($condition:expr => $key:ident, $cause:literal, $remedy:literal;)+) => {
        $(if $condition {
            return Err((Param::$key, Problem::new(format!($cause), format!($remedy))));
        })+
    };
}

/// Checks what a point asks of its client. `timeout` is that of a request.
pub fn check(point: &Point, timeout: Duration) -> Result<(), Refusal> {
    let (is_search, bytes) = (point.rate == Some(Rate::Max), point.message_bytes());
    let batch_bytes = u64::from(point.pipeline) * u64::from(bytes);
    let has_streams = point.cold_path.is_some();
    refuse_if! {
        point.connections() == 0 => Cold, "the pool has no connection", "raise `cold` or `hot`";
        point.hot_count() == 0 && point.rate.is_some() =>
            Rate, "with nothing hot, no connection can send at a rate", "raise `hot`, {APART}";
        point.is_bare() && point.method != "GET" =>
            Method, "this protocol is not HTTP, so it has no method", "leave out `method`";
        point.is_bare() && point.headers.is_some() =>
            Headers, "this protocol is not HTTP, so it has no headers", "leave them out, {APART}";
        point.protocol != Protocol::Http && point.method != "GET" =>
            Method, "a WebSocket is opened with GET", "leave out `method`";
        point.body.is_some() && point.body_file.is_some() =>
            BodyFile, "`body` and `body_file` both give the body", "keep one of them";
        has_streams && point.rotation != Rotation::Never =>
            Rotation, "a connection that waits for `cold_path` cannot become hot", "leave out `rotation`";
        has_streams && point.placement != Placement::Last =>
            Placement, "with `cold_path`, the hot connections are opened last", "leave out `placement`";
        has_streams && point.heartbeat.is_some() =>
            Heartbeat, "a connection that waits for `cold_path` cannot send a heartbeat", "leave out `heartbeat`";
        has_streams && point.reopening().is_some() =>
            ColdPath, "a connection that waits for `cold_path` gives no answer to show that it is back", "leave out `storm` and `reconnect`";
        point.storm.is_some() && point.cold_count() == 0 =>
            Storm, "no connection is cold, so a storm would reset none", "lower `hot`, for instance to 1%";
        point.skew > 0.0 && point.rotation == Rotation::Never =>
            Skew, "`skew` picks the next connection, but there is no rotation", "change `rotation`";
        is_search && point.latency_limit.is_none() =>
            Rate, "the search for the highest rate needs a limit", "set `latency_limit`, as in \"10ms\"";
        is_search && point.latency_limit >= Some(timeout) =>
            LatencyLimit, "requests would time out within this limit", "lower it, or raise `timeout`";
        point.message.is_some() && point.reply.is_none() && point.requests_per_connection.is_some() =>
            Message, "a connection that is closed on its first message cannot show that to be the reply", "set `reply`";
        point.protocol == Protocol::WebSocket && batch_bytes > MAX_RESPONSE_BYTES.into() =>
            Pipeline, "a pipeline of these messages is over 64 MiB, which is the limit", "lower it";
    }
    if point.delivery() != Some(Delivery::Broadcast) {
        return Ok(());
    }
    refuse_if! {
        point.clients() > 1 || point.server_workers > 1 =>
            Delivery, "a broadcast needs one server worker and one client", "use one of each, with a pool that fits them";
        point.reopening().is_some() =>
            Delivery, "a broadcast needs all connections to stay open", "leave out `storm` and `reconnect`";
        point.pipeline > 1 => Pipeline, "broadcasts cannot be pipelined", "raise `hot` instead";
        point.requests_per_connection.is_some() =>
            RequestsPerConnection, "a broadcast needs all connections to stay open", "leave it \"unlimited\"";
        point.hot_count() > MAX_BROADCASTERS => Hot, "at most 1,024 connections can broadcast at once", "lower `hot`";
        point.message.is_some() && point.hot_count() > 1 =>
            Message, "the copies of several senders' own `message` cannot be told apart", "set `hot` to 1";
        point.message.is_none() && !(STAMP_BYTES..=MAX_BROADCAST_BYTES).contains(&bytes) =>
            MessageBytes, "a broadcast message has from {STAMP_BYTES} bytes to 64 KiB", "change its size";
    }
    Ok(())
}

/// Refuses a pipeline whose bodies or steps would take too much memory.
pub(super) fn check_size(point: &Point, body: Option<&Template>) -> Result<(), Refusal> {
    let sent = body.or(point.script.as_ref().and_then(|it| it.request.send.as_ref()));
    let bytes = sent.map_or(0, |it| it.length(Numbers::default())) as u64;
    refuse_if! {
        bytes * u64::from(point.pipeline) > MAX_RESPONSE_BYTES.into() =>
            Pipeline, "a pipeline of these requests is over 64 MiB, which is the limit", "lower it";
    }
    Ok(())
}

/// Checks what a point asks of its server.
pub fn check_server(point: &Point, server: &ServerKind) -> Result<(), Refusal> {
    let (name, is_websocket) = (&server.name, point.protocol == Protocol::WebSocket);
    let (is_own, protocol) = (server.is_own(), &point.protocol);
    refuse_if! {
        matches!(protocol, Protocol::Script(_)) && !is_own =>
            Protocol, "{name} does not speak {protocol}", "set `backend` to a [server.NAME] of your own";
        point.has_body() && server.is_runtime =>
            Backend, "{name} does not read a request's body", "use a built-in backend or your own server, {APART}";
        point.cold_path.is_some() && !is_own =>
            ColdPath, "{name} has no event stream or long poll", "set `backend` to a [server.NAME] of your own";
                server.address.is_some() && point.server_workers > 1 =>
            ServerWorkers, "{name} is running already, at one address", "leave `server_workers` at 1";
        point.tls && !server.tls && is_own =>
            Tls, "{name} is not given a certificate", "put {{certificate}} and {{key}} in its command";
        point.tls && !server.tls =>
            Tls, "{name} has no TLS", "use a real server or a runtime, {APART}";
        is_websocket && !server.websocket =>
            Protocol, "{name} does not speak WebSocket", "use a built-in backend or a runtime, {APART}";
        server.built_in && point.threads() > 1 && point.delivery() == Some(Delivery::Broadcast) =>
            Delivery, "{name} broadcasts only with one thread", "leave `server_threads` at 1";
    }
    Ok(())
}

/// Refuses what only hotcold's own client can do.
pub(super) fn check_generator(point: &Point, generator: &GeneratorKind) -> Result<(), Refusal> {
    let own_only = [
        (Param::Hot, point.hot_count() == 0),
        (Param::Heartbeat, point.heartbeat.is_some()),
        (Param::Storm, point.storm.is_some()),
        (Param::Reconnect, point.reconnect),
        (Param::Skew, point.skew > 0.0),
        (Param::Protocol, point.protocol != Protocol::Http),
        (Param::Body, point.body.is_some()),
        (Param::BodyFile, point.body_file.is_some()),
        (Param::ColdPath, point.cold_path.is_some()),
        (Param::Path, point.path.as_deref().is_some_and(|it| Template::text(it).fixed().is_none())),
        (Param::Headers, point.headers.is_some()),
        (Param::Tls, point.tls),
        (Param::Method, point.method != "GET"),
        (Param::Status, point.status != Some(Statuses::default())),
        (Param::Rate, point.rate == Some(Rate::Max)),
    ];
    own_only.into_iter().find(|it| it.1 && generator.external).map_or(Ok(()), |(key, _)| {
        let cause = format!("{} cannot follow this `{key}`", generator.name);
        Err((key, Problem::new(cause, format!("use hotcold's own client, {APART}"))))
    })
}
