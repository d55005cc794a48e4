//! Placing a change among six runs, each of which has a speed of its own.

use hotcold_analysis::comparison::Step;

use super::*;

/// Where the change is placed, if the `slowed` backends lose a fifth from the night `from` on.
fn placed(dice: &mut Dice, slowed: &[&str], from: usize) -> Option<usize> {
    step(dice, slowed, from, 0.0).map(|step| step.side)
}

/// Other processes take this `load` from the same night on.
fn step(dice: &mut Dice, slowed: &[&str], from: usize, load: f64) -> Option<Step> {
    let experiment = resolved("backend = ['select', 'poll', 'epoll']\nhot = ['1%', '5%']");
    let night = |night: usize| {
        // The machine's speed drifts by a fifth, and the yardsticks see all but 2 % of that.
        let (yardstick, unseen) = (dice.noise(0.3), dice.noise(0.02));
        let mut trials = Vec::new();
        for repetition in 1..=experiment.settings.repetitions {
            let yardstick = yardstick * dice.noise(0.1);
            let speed = 5e4 * unseen / yardstick.powf(0.65);
            let loss =
                |backend: &str| if night >= from && slowed.contains(&backend) { 0.8 } else { 1.0 };
            for at in &experiment.points {
                let backend = at.get(Param::Backend).to_string();
                let own = loss(&backend) * dice.noise(0.03);
                let values = [
                    (Metric::RequestsPerS, speed * own),
                    (Metric::RelativeThroughput, own / loss("epoll")),
                    (Metric::YardstickCodeNs, yardstick),
                    (Metric::OtherCpu, if night >= from { load } else { 0.0 }),
                ];
                trials.push(trial(at, repetition, &values));
            }
        }
        run_of(&experiment, &format!("night-{night}"), trials)
    };
    compare(&Vec::from_iter((0..6).map(night)), None, 0.05).step
}

#[test]
fn a_slower_baseline_is_a_loss_and_load_from_other_processes_is_no_step() {
    let mut dice = Dice::new();
    let found = step(&mut dice, &["epoll"], 3, 0.0).unwrap();
    assert!(found.is_adjusted && found.ratio.value < 0.9, "{found:?}");
    assert!(step(&mut dice, &["select", "poll", "epoll"], 3, 0.15).is_none());
}

#[test]
fn a_step_of_a_fifth_is_placed_and_like_runs_show_none() {
    let mut dice = Dice::new();
    for slowed in [&["select", "poll", "epoll"][..], &["poll"]] {
        let right = (0..50)
            .map(|it| 1 + it % 5)
            .filter(|from| placed(&mut dice, slowed, *from) == Some(*from));
        assert!(right.count() >= 45, "{slowed:?}");
    }
    assert!((0..100).filter(|_| placed(&mut dice, &[], 0).is_some()).count() <= 5);
}
