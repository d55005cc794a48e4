//! Stacked horizontal bars.

use hotcold_model::{Problem, text};
use plotters::prelude::*;

use super::font::{BODY, TICK};
use super::pen::rgb;
use super::sheet::{WIDTH, sheet};
use super::svg::{Anchor, PT};
use super::{GAP, ticks};
use crate::profile::{Captions, Stacked};

const ROW: i32 = 13 * PT;
const SWATCH: i32 = 7 * PT;
const LEGEND_COLUMNS: i32 = 4;

/// Shortens a label from its start, because its end tells it from its neighbours.
fn without_start(label: &str, width: i32) -> String {
    let ends = label.char_indices().skip(1).map(|(at, _)| format!("…{}", &label[at..]));
    [label.to_owned()]
        .into_iter()
        .chain(ends)
        .find(|it| TICK.width(it) <= width)
        .unwrap_or_default()
}

pub fn stacked(
    words: &Captions,
    Stacked { axis, parts, groups }: &Stacked,
) -> Result<String, Problem> {
    let bars = || groups.iter().flatten();
    let labels = bars().map(|(label, _)| TICK.width(label)).max().unwrap_or(0).min(WIDTH * 2 / 5);
    let most_us = bars().map(|(_, ns)| ns.iter().sum::<f64>() / 1e3).fold(1e-3, f64::max);
    let length = WIDTH - labels - GAP - TICK.width(" 00,000");
    let legend = (parts.len() as i32 + LEGEND_COLUMNS - 1) / LEGEND_COLUMNS * TICK.leading() + GAP;
    let height = bars().count() as i32 * ROW + (groups.len() as i32 - 1) * GAP;

    sheet(words, legend + height + TICK.leading() + BODY.leading() + GAP / 2, |pen, (left, top)| {
        let fill =
            |corners, colour: u32| pen.page.draw(&Rectangle::new(corners, rgb(colour).filled()));
        for ((name, colour), index) in parts.iter().zip(0..) {
            let x = left + index % LEGEND_COLUMNS * WIDTH / LEGEND_COLUMNS;
            let y = top + index / LEGEND_COLUMNS * TICK.leading();
            fill([(x, y), (x + SWATCH, y + SWATCH)], *colour)?;
            pen.svg.text(name, TICK, (x + SWATCH + GAP / 2, y + SWATCH / 2), Anchor::Start);
        }

        let (zero, mut y) = (left + labels + GAP, top + legend);
        let x = |us: f64| zero + (us / most_us * f64::from(length)).round() as i32;
        let ticks = ticks::linear(0.0, most_us);
        for tick in ticks.into_iter().next().unwrap_or_default() {
            pen.stroke([(x(tick), y), (x(tick), y + height)], rgb(0xDDDDDD).stroke_width(5))?;
            pen.svg.lines(&[ticks::label(tick)], TICK, (x(tick), y + height), Anchor::Middle);
        }
        let below = (zero + length / 2, y + height + TICK.leading() + GAP / 2);
        pen.svg.lines(std::slice::from_ref(axis), BODY, below, Anchor::Middle);

        for group in groups {
            for (label, times) in group {
                let (middle, mut us) = (y + ROW / 2, 0.0);
                pen.svg.text(
                    &without_start(label, labels),
                    TICK,
                    (zero - GAP, middle),
                    Anchor::End,
                );
                for ((name, colour), ns) in parts.iter().zip(times).filter(|(_, ns)| **ns > 0.0) {
                    let corners = [(x(us), y + 2 * PT), (x(us + ns / 1e3), y + ROW - 2 * PT)];
                    pen.svg.with_tooltip(
                        &format!("{label}\n{name}: {} {}", text::rounded(*ns), words.unit.name()),
                        || {
                            fill(corners, *colour)?;
                            pen.page.draw(&Rectangle::new(corners, WHITE.stroke_width(3)))
                        },
                    )?;
                    us += ns / 1e3;
                }
                pen.svg.text(&text::rounded(us), TICK, (x(us) + GAP / 2, middle), Anchor::Start);
                y += ROW;
            }
            y += GAP;
        }
        Ok(())
    })
}
