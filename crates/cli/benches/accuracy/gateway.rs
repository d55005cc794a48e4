//! The cost of an idle connection, and the highest rate within a latency limit.

use crate::{Check, Summary, check, subject};

const TOLERANCE: f64 = 0.1;

pub fn loosely(check: Check) -> Check {
    Check { tolerance: TOLERANCE, ..check }
}

pub fn idle_cost() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'holding'; connections = [1000, 2000]; hot = 0; heartbeat = '4s'; \
         repetitions = 3; duration = '4s'",
        &["holding"],
        "1ms",
    );
    let background = subject::BACKGROUND.div_duration_f64(subject::TICK);
    let percent = |cost| 100.0 * run.get(cost, &[]);
    let bytes = run.get("bytes_per_connection", &[]);
    let checks = [
        check("Memory held for each idle connection", "B", subject::HELD_BYTES as f64, bytes),
        check(
            "CPU share of 1,000 heartbeats of 1 ms in every 4 s",
            "%",
            25.0,
            percent("cpu_per_1000_connections"),
        ),
        check(
            "CPU share of a timer beside them",
            "%",
            100.0 * background,
            percent("background_cpu"),
        ),
    ];
    checks.map(loosely).into()
}

/// In an M/D/1 queue at this load, the chance to wait for at most so many service times (Erlang, 1909).
fn waits_at_most(load: f64, services: u32) -> f64 {
    let term = |k: u32| {
        let x = load * (f64::from(k) - f64::from(services));
        (1..=k).map(|factor| x / f64::from(factor)).product::<f64>() * (-x).exp()
    };
    (1.0 - load) * (0..=services).map(term).sum::<f64>()
}

/// The service time is long, so that neither the kernel's part of it nor a stall of the machine counts.
pub fn capacity() -> Vec<Check> {
    let run = Summary::of(
        "backend = 'native'; cold = 1000; hot = 100; work = '5ms'; rate = 'max'; latency_limit = '50ms'; \
         repetitions = 2; duration = '5s'; warmup = '300ms'",
        &[],
        "",
    );
    // A request's own service is one of the ten that fit in the limit.
    let rates = (1..200).map(f64::from).take_while(|rate| waits_at_most(rate * 5e-3, 9) >= 0.99);
    let subject = "Highest rate of an M/D/1 queue of 5 ms, with p99 within 50 ms";
    let truth = rates.last().unwrap_or_default();
    vec![loosely(check(subject, "/s", truth, run.get("max_rate_per_s", &[])))]
}
