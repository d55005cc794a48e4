//! Each rule, on made-up measurements.

use crate::noise::Noise;
use hotcold_model::wire::activity::Throttling;
use hotcold_model::wire::counts::{Heartbeats, Tally, Usage};

use super::*;

fn trial(client_percent: u64, server_percent: u64) -> Measurement {
    let usage = |percent| Usage { wall_ns: 100, cpu_ns: percent, ..Usage::default() };
    let tally = Tally {
        window_ns: 1_000_000_000,
        replies: 1000,
        sent: 1000,
        completed: 1000,
        usage: usage(client_percent),
        ..Tally::default()
    };
    Measurement {
        tally: Some(tally),
        server: Some(usage(server_percent)),
        cold: 10,
        ..Measurement::default()
    }
}

fn verdict(mut measurement: Measurement, change: impl Fn(&mut Measurement)) -> Verdict {
    change(&mut measurement);
    Verdict::of(&measurement).0
}

#[test]
fn the_busier_side_is_the_limit() {
    assert_eq!(verdict(trial(80, 99), |_| ()), Verdict::Ok);
    assert_eq!(verdict(trial(95, 99), |_| ()), Verdict::Ok);
    assert_eq!(verdict(trial(99, 88), |_| ()), Verdict::ClientBound);
    assert_eq!(verdict(trial(100, 100), |_| ()), Verdict::ClientBound);
    assert_eq!(verdict(trial(50, 50), |_| ()), Verdict::LatencyBound);
}

#[test]
fn clients_on_one_core_are_the_limit_though_interrupts_are_booked_apart() {
    let shared = |awake: f64, uncharged: f64| {
        verdict(trial(70, 60), |m| {
            m.client_cores.busiest = Some((0.7, awake));
            m.noise = Some(Noise { uncharged, ..Noise::default() });
        })
    };
    assert_eq!(shared(1.0, 0.28), Verdict::ClientBound);
    assert_eq!([shared(1.0, 0.0), shared(0.75, 0.28)], [Verdict::LatencyBound; 2]);
}

#[test]
fn dropped_packets_spoil_a_trial_and_are_named_under_any_verdict() {
    let of = |server, drops| {
        let (verdict, reasons) =
            Verdict::of(&Measurement { packet_drops: Some(drops), ..trial(50, server) });
        (verdict, matches!(reasons.last(), Some(Reason::PacketsDropped(7))))
    };
    assert_eq!(of(99, 0), (Verdict::Ok, false));
    assert_eq!(of(99, 7), (Verdict::Noisy, true));
    assert_eq!(of(50, 7), (Verdict::LatencyBound, true));
}

#[test]
fn the_first_verdict_that_applies_wins() {
    let noise = Some(Noise { steal: 0.3, ..Noise::default() });
    assert_eq!(verdict(trial(50, 70), |m| m.noise = noise), Verdict::Noisy);
    assert_eq!(verdict(trial(99, 50), |m| m.noise = noise), Verdict::ClientBound);
    assert_eq!(verdict(trial(99, 50), |m| m.pool.cold_lost = 1), Verdict::Invalid);
    let errors = |m: &mut Measurement| m.tally.as_mut().unwrap().failed = [0, 0, 0, 900];
    assert_eq!(verdict(trial(99, 50), errors), Verdict::Overloaded);
    assert_eq!(verdict(trial(80, 99), |m| m.tally.as_mut().unwrap().replies = 0), Verdict::Invalid);
    assert_eq!(
        verdict(trial(80, 99), |m| m.tally.as_mut().unwrap().timed_out = 20),
        Verdict::Overloaded
    );
}

#[test]
fn spinning_is_neither_cpu_time_nor_being_busy() {
    let spinning = |spin_ns| {
        let mut m = trial(100, 95);
        let usage = &mut m.tally.as_mut().unwrap().usage;
        *usage = Usage { spin_ns, waits: 1, wait_ns: spin_ns + 1, ..*usage };
        (m.metric(Metric::ClientCpu).unwrap(), Verdict::of(&m).0)
    };
    assert_eq!([spinning(40), spinning(0)], [(0.6, Verdict::Ok), (1.0, Verdict::ClientBound)]);
}

#[test]
fn one_throttled_period_outweighs_the_symptoms_that_it_causes() {
    let under = |throttled_periods| {
        let throttling = Throttling { quota_cores: 1.0, periods: 137, throttled_periods };
        Verdict::of(&Measurement { throttling: Some(throttling), ..trial(50, 50) })
    };
    assert_eq!(under(0).0, Verdict::LatencyBound);
    assert!(matches!(under(1).1[..], [Reason::QuotaRanOut(_)]));
}

#[test]
fn a_window_that_cannot_show_the_steady_state_is_unsteady() {
    let with_latency = |latency_ms: u64| {
        verdict(trial(80, 99), |m| {
            let tally = m.tally.as_mut().unwrap();
            (0..1000).for_each(|_| tally.latency.record(latency_ms * 1_000_000));
            tally.latency_sum_ns = u128::from(latency_ms) * 1_000_000_000;
            tally.in_flight_ns = 20 * tally.window_ns;
        })
    };
    assert_eq!([18, 20, 35].map(with_latency), [Verdict::Unsteady, Verdict::Ok, Verdict::Unsteady]);
    let with_pause =
        |ms| verdict(trial(80, 99), |m| m.stray_pause = Some(Duration::from_millis(ms)));
    assert_eq!([20, 300].map(with_pause), [Verdict::Ok, Verdict::Unsteady]);
    assert_eq!(verdict(trial(10, 10), |m| m.offered_per_s = Some(7.0)), Verdict::Unsteady);
}

#[test]
fn a_missed_rate_is_blamed_on_the_side_that_was_full() {
    let missed = |m: &mut Measurement| {
        m.offered_per_s = Some(2000.0);
        m.tally.as_mut().unwrap().unsent = 1000;
    };
    assert_eq!(verdict(trial(10, 10), |m| m.offered_per_s = Some(1000.0)), Verdict::Ok);
    assert_eq!(verdict(trial(40, 99), missed), Verdict::Overloaded);
    assert_eq!(verdict(trial(99, 40), missed), Verdict::ClientBound);
}

#[test]
fn an_idle_pool_is_judged_by_its_heartbeats() {
    let idle = |answered, replies| {
        verdict(trial(1, 1), |m| {
            let heartbeats =
                Some(Heartbeats { due: 1000, answered, replies, latency_sum_ns: 50_000_000_000 });
            m.tally = Some(Tally { window_ns: 1_000_000_000, heartbeats, ..Tally::default() });
            m.is_idle = true;
        })
    };
    assert_eq!([idle(1000, 999), idle(0, 0)], [Verdict::Ok, Verdict::Invalid]);
    assert_eq!([idle(900, 1000), idle(1000, 900)], [Verdict::Overloaded; 2]);
}

#[test]
fn a_falling_speed_is_a_trend_only_in_a_window_that_outlasts_the_machines_drift() {
    let falling = |window_s: u32| {
        verdict(trial(80, 99), |m| {
            m.tally.as_mut().unwrap().window_ns *= u64::from(window_s);
            let step = |number: i32| timeline::Step {
                time_s: f64::from(number) * f64::from(window_s) / 10.0,
                requests_per_s: 1000.0 * 0.9f64.powi(number),
                ..Default::default()
            };
            m.timeline = (1..=10).map(step).collect();
        })
    };
    assert_eq!([1, 5].map(falling), [Verdict::Ok, Verdict::Unsteady]);
}
