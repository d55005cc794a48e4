//! Reads the values of single parameters, and puts them into words.

use std::time::Duration;

use hotcold_model::cell::Cell;
use hotcold_model::choice::Wait;
use hotcold_model::value::{MAX_CONNECTIONS, MAX_DURATION};
use hotcold_model::wire::protocol::Header;
use hotcold_model::{Problem, text, value};
use hotcold_protocol::request;

use super::{MAX_WORKERS, Point, Pool};

/// An idle rig polls for this long at most, which is less than the next rig's warm-up.
const MAX_BUSY_POLL: Duration = Duration::from_millis(20);

const MAX_OWN_MESSAGE_BYTES: usize = 4096;

/// The user's own headers. Their cell holds only their names.
#[derive(Clone, Debug, PartialEq)]
pub struct Headers(pub Vec<Header>);

impl Headers {
    pub(super) fn parse(lines: &str) -> Result<Option<Self>, Problem> {
        let headers: Vec<Header> = lines.lines().map(request::header).collect::<Result<_, _>>()?;
        Ok((!headers.is_empty()).then_some(Self(headers)))
    }
}

impl From<Headers> for Cell {
    fn from(headers: Headers) -> Self {
        Vec::from_iter(headers.0.into_iter().map(|(name, _)| name)).join(" ").into()
    }
}

/// Accepts any name. Planning checks names against the catalogue.
pub(super) fn name(typed: &str) -> Result<String, Problem> {
    Ok(typed.trim().to_owned())
}

pub(super) fn set_connections(point: &mut Point, typed: &str) -> Result<(), Problem> {
    value::count(typed, 1..=MAX_CONNECTIONS).map(|count| point.pool = Pool::Connections(count))
}

pub(super) fn set_cold(point: &mut Point, typed: &str) -> Result<(), Problem> {
    value::count(typed, 0..=MAX_CONNECTIONS).map(|count| point.pool = Pool::Cold(count))
}

pub(super) fn read_count(typed: &str) -> Result<Cell, Problem> {
    value::count(typed, 0..=MAX_CONNECTIONS).map(Cell::from)
}

pub(super) fn read_share(typed: &str) -> Result<Cell, Problem> {
    value::percentage(typed).map(|percent| Cell::Number(percent / 100.0))
}

pub(super) fn counted(cell: &Cell, noun: &str) -> String {
    text::counted(cell.number().unwrap_or_default() as u64, noun)
}

pub(super) fn hot_share(cell: &Cell) -> String {
    format!("{} hot", text::percent(cell.number().unwrap_or_default()))
}

pub(super) fn waiting(cell: &Cell, side: &str) -> String {
    format!("{} {side}", if *cell == Wait::Spin.into() { "spinning" } else { "sleeping" })
}

pub(super) fn busy_poll(typed: &str) -> Result<Duration, Problem> {
    match value::duration(typed, Duration::ZERO..=MAX_BUSY_POLL)? {
        time if time.subsec_nanos() % 1000 == 0 => Ok(time),
        _ => Err(Problem::new(
            "the kernel takes whole microseconds",
            "write a time such as \"50us\"",
        )),
    }
}

pub(super) fn threads(typed: &str) -> Result<u32, Problem> {
    let is_range = typed.contains("..") || value::word(typed) == "cores";
    value::count(typed, 1..=MAX_WORKERS).map_err(|problem| match is_range {
        true => Problem {
            remedy: "list the numbers, as in 1,2,4, or write \"1..cores\"".into(),
            ..problem
        },
        false => problem,
    })
}

pub(super) fn reconnecting(cell: &Cell) -> String {
    if *cell == true.into() { "reconnecting" } else { "no reconnecting" }.into()
}

pub(super) fn span(typed: &str) -> Result<Duration, Problem> {
    value::duration(typed, Duration::from_millis(1)..=MAX_DURATION)
}

pub(super) fn latency_limit(typed: &str) -> Result<Duration, Problem> {
    value::duration(typed, Duration::from_micros(1)..=MAX_DURATION)
}

pub(super) fn skew(typed: &str) -> Result<f64, Problem> {
    let exponent = typed.trim().parse().ok().filter(|it| (0.0..=10.0).contains(it));
    let cause = format!("`{}` is not a number from 0 to 10", typed.trim());
    exponent.map(f64::abs).ok_or_else(|| Problem::new(cause, "write the exponent, as in 1.1"))
}

pub(super) fn percentile(typed: &str) -> Result<f64, Problem> {
    let number = value::word(typed).trim_start_matches('p').trim_end_matches('%').trim().parse();
    let cause = format!("`{}` is not a percentile from 1 to 99.999", typed.trim());
    let percentile = number.ok().filter(|it| (1.0..=99.999).contains(it));
    percentile.ok_or_else(|| Problem::new(cause, "write it as 99 or 99.9"))
}

pub(super) fn message(typed: &str) -> Result<Option<String>, Problem> {
    if typed.len() > MAX_OWN_MESSAGE_BYTES {
        let cause = "the text is over 4,096 bytes, which is the limit";
        return Err(Problem::new(cause, "shorten it, or use `message_bytes`"));
    }
    text_if_any(typed)
}

pub(super) fn text_if_any(typed: &str) -> Result<Option<String>, Problem> {
    Ok((!typed.is_empty()).then(|| typed.into()))
}

pub(super) fn server_name(typed: &str) -> Result<Option<String>, Problem> {
    let name = value::word(typed);
    let is_name =
        name.len() <= 253 && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_name && name.parse::<std::net::IpAddr>().is_err() {
        let cause = format!("{:?} is not a host's name", format!("{name:.60}"));
        return Err(Problem::new(cause, "write it without a scheme or a port, as in \"app.test\""));
    }
    Ok((!name.is_empty()).then_some(name))
}

pub(super) fn offered(cell: &Cell) -> String {
    cell.number()
        .map_or("highest rate".into(), |it| format!("{} requests/s offered", text::rounded(it)))
}

pub(super) fn encryption(cell: &Cell) -> String {
    if *cell == true.into() { "TLS" } else { "no TLS" }.into()
}

pub(super) fn limit(cell: &Cell) -> String {
    format!("a latency limit of {}", text::seconds(cell.number().unwrap_or_default() / 1e6))
}
