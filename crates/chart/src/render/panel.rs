//! One panel: its axes, then lines or bars, then the marks on top.

use hotcold_model::text;
use plotters::coord::cartesian::Cartesian2d;
use plotters::prelude::*;

use super::bars::Bars;
use super::dodge::{self, Extent};
use super::font::{BODY, Font, HEADING, SMALL, TICK};
use super::grid::{Cell, Grid, TICK_LENGTH};
use super::pen::{DrawResult, MARKER_RADIUS, Pen, line_style, rgb};
use super::ruler::{Ruler, Spot};
use super::space::Space;
use super::svg::{Anchor, PT, Svg};
use crate::chart::{Chart, Mark, Row, Trace, is_within};
use crate::style::Style;

const AXIS: RGBColor = RGBColor(0x33, 0x33, 0x33);
const GRID: RGBColor = RGBColor(0xE6, 0xE6, 0xE6);
/// The radius of a single trial's dot.
const DOT: i32 = 11;
/// Room for plotters to draw ticks in. Their labels may extend beyond it.
const LABEL_AREA: i32 = 2 * TICK_LENGTH;

type Plot<'a> = ChartContext<'a, Svg, Cartesian2d<Ruler, Ruler>>;

pub struct Panel<'a> {
    pub pen: &'a Pen,
    pub chart: &'a Chart,
    pub grid: &'a Grid,
    pub cell: &'a Cell,
    /// The top left corner of the data area, on the page.
    pub corner: (i32, i32),
}

/// A mark, its series' style, and its offset on the page from its true x.
struct Placed<'a>(&'a Mark, &'a Style, i32);

impl Panel<'_> {
    pub fn draw(&self) -> DrawResult {
        let mut plot = self.axes()?;
        self.titles();
        if let Some(level) = self.row().reference {
            let y = plot.backend_coord(&(Spot(0.0, 0), Spot(level, 0))).1;
            let ends = [(self.corner.0, y), (self.corner.0 + self.grid.panel.0, y)];
            self.pen.stroke(ends, AXIS.mix(0.7).stroke_width(5))?;
        }
        if self.grid.bars.is_none() {
            self.lines()?;
        }
        let spacing = self.spacing();
        let radius = match self.bars() {
            Some(bars) => (bars.pitch / 4).clamp(8, MARKER_RADIUS * 4 / 5),
            None if self.traces().len() > 6 => (spacing / 3).clamp(10, MARKER_RADIUS * 5 / 6),
            None => (spacing / 3).clamp(10, MARKER_RADIUS),
        };
        let mut placed = self.place(radius, spacing);
        // Draw published stars first: they are large enough to show behind a measured mark.
        placed.sort_by_key(|Placed(_, style, _)| !style.quiet && !style.is_published());
        placed.iter().try_for_each(|mark| self.background(&mut plot, mark, radius))?;
        for Placed(mark, style, nudge) in placed.iter().filter(|it| !self.is_cut(it.0)) {
            let at = plot.backend_coord(&(Spot(mark.x, *nudge), Spot(mark.y, 0)));
            let marker = || self.pen.marker(style, at, radius, mark.doubt.is_some());
            self.pen.svg.with_tooltip(&mark.tooltip, marker)?;
        }
        self.annotate(&plot, &placed, radius);
        Ok(())
    }

    fn row(&self) -> &Row {
        &self.chart.rows[self.cell.row]
    }

    fn traces(&self) -> &[Trace] {
        &self.row().panels[self.cell.facet]
    }

    fn bars(&self) -> Option<&Bars> {
        self.grid.bars.as_ref().filter(|_| self.chart.x.has_bars())
    }

    /// Whether a bar is taller than the axis's limit.
    fn is_cut(&self, mark: &Mark) -> bool {
        !is_within(self.row().limits, mark.y)
    }

    /// Where on the y axis a bar ends.
    fn end(&self, mark: &Mark) -> f64 {
        self.row().limits[1].map_or(mark.y, |high| high.min(mark.y))
    }

    fn axes(&self) -> DrawResult<Plot<'static>> {
        let ((left, top), (width, height)) = (self.corner, self.grid.panel);
        let size = (width + LABEL_AREA + 1, height + LABEL_AREA + 1);
        let area = self.pen.page.clone().shrink((left - LABEL_AREA, top), size);
        let y = &self.grid.y[self.cell.row];
        let mut plot = ChartBuilder::on(&area)
            .x_label_area_size(LABEL_AREA)
            .y_label_area_size(LABEL_AREA)
            .build_cartesian_2d(self.grid.x.clone(), y.clone())?;
        let mut mesh = plot.configure_mesh();
        if !self.chart.x.as_points {
            mesh.disable_x_mesh();
        }
        mesh.bold_line_style(GRID.stroke_width(5))
            .axis_style(AXIS.stroke_width(6))
            .set_all_tick_mark_size(TICK_LENGTH);
        if self.cell.y_title.is_none() {
            mesh.y_label_formatter(&|_| String::new());
        }
        mesh.draw()?;

        let bottom = top + height;
        let breaks = [
            self.grid.x.break_at().map(|x| ((left + x, bottom), (1, 0))),
            y.break_at().map(|y| ((left, bottom - y), (0, 1))),
        ];
        for ((x, y), (dx, dy)) in breaks.into_iter().flatten() {
            let along = |by: i32| (x + dx * by, y + dy * by);
            self.pen.stroke([along(-12), along(12)], WHITE.stroke_width(12))?;
            for (x, y) in [along(-12), along(12)] {
                let (run, rise) = (10 + 14 * dy, 10 + 14 * dx);
                self.pen
                    .stroke([(x - run, y + rise), (x + run, y - rise)], AXIS.stroke_width(6))?;
            }
        }
        Ok(plot)
    }

    fn titles(&self) {
        let (svg, (left, top), (width, height)) = (&self.pen.svg, self.corner, self.grid.panel);
        let heading = &self.cell.heading;
        let above = top - HEADING.height(heading) - 2 * PT;
        svg.lines(heading, HEADING, (left + width / 2, above), Anchor::Middle);
        let upright = |lines: &[String], font: Font, (start, y): (i32, i32), anchor: Anchor| {
            for (line, index) in lines.iter().zip(0..) {
                let x = start + font.leading() * index + font.leading() / 2;
                svg.upright_text(line, font, (x, y), anchor);
            }
        };
        if let Some((lines, start)) = &self.cell.y_title {
            upright(lines, BODY, (left - self.cell.left + start, top + height / 2), Anchor::Middle);
        }
        let Some(bars) = self.grid.bars.as_ref().filter(|_| self.cell.labels_x) else { return };
        for (lines, (x, _)) in bars.labels.iter().zip(&self.chart.x.ticks) {
            let (x, y) = (left + self.grid.x.offset(*x), top + height + TICK_LENGTH);
            if bars.upright {
                upright(lines, TICK, (x - TICK.height(lines) / 2, y + PT), Anchor::End);
            } else {
                svg.lines(lines, TICK, (x, y), Anchor::Middle);
            }
        }
    }

    /// The typical distance on the page between neighbouring marks of a series.
    fn spacing(&self) -> i32 {
        let pairs = self.traces().iter().flat_map(|trace| trace.marks.windows(2));
        let offset = |mark: &Mark| self.grid.x.offset(mark.x);
        let mut gaps: Vec<i32> = pairs.map(|pair| offset(&pair[1]) - offset(&pair[0])).collect();
        gaps.sort_unstable();
        gaps.get(gaps.len() / 3).map_or(self.grid.panel.0, |gap| gap.abs())
    }

    fn lines(&self) -> DrawResult {
        let (Grid { x: across, panel, .. }, (left, top)) = (self.grid, self.corner);
        let up = &self.grid.y[self.cell.row];
        let is_limited = [self.chart.x.limits, self.row().limits] != [[None; 2]; 2];
        let mut traces: Vec<&Trace> = self.traces().iter().collect();
        traces.sort_by_key(|trace| !self.chart.series[trace.series].style.quiet);
        for trace in traces {
            let style = &self.chart.series[trace.series].style;
            for line in trace.lines.iter().filter(|line| line.len() > 1) {
                let path = line.iter();
                let path =
                    path.map(|(x, y)| (left + across.reach(*x), top + panel.1 - up.reach(*y)));
                self.pen.svg.with_dash(style.dash, || match is_limited {
                    true => (self.pen.svg)
                        .clipped_line([self.corner, *panel], path, &line_style(style))
                        .map_err(DrawingAreaErrorKind::BackendError),
                    false => self.pen.stroke(Vec::from_iter(path), line_style(style)),
                })?;
            }
        }
        Ok(())
    }

    fn place(&self, radius: i32, spacing: i32) -> Vec<Placed<'_>> {
        let traces = self.traces();
        let marks = || traces.iter().flat_map(|t| t.marks.iter().map(|mark| (t.series, mark)));
        let y = &self.grid.y[self.cell.row];
        let extent = |(_, mark): (usize, &Mark)| {
            let (low, high) = mark.interval.unwrap_or((mark.y, mark.y));
            Extent {
                x: self.grid.x.offset(mark.x),
                low: y.offset(low).min(y.offset(mark.y) - radius / 2),
                high: y.offset(high).max(y.offset(mark.y) + radius / 2),
            }
        };
        let most = if self.chart.x.dodge { (spacing * 2 / 5).min(16 * PT) } else { 0 };
        let nudges = match self.bars() {
            Some(bars) => {
                marks().map(|(series, mark)| bars.nudge(traces, series, mark.x)).collect()
            }
            None => dodge::nudges(&marks().map(extent).collect::<Vec<_>>(), radius * 8 / 5, most),
        };
        let style = |series: usize| &self.chart.series[series].style;
        marks().zip(nudges).map(|((series, mark), by)| Placed(mark, style(series), by)).collect()
    }

    /// What lies behind a marker: its bar, its trials and its interval.
    fn background(&self, plot: &mut Plot<'_>, placed: &Placed<'_>, radius: i32) -> DrawResult {
        let Placed(mark, style, nudge) = *placed;
        let at = |y: f64, aside: i32| (Spot(mark.x, nudge + aside), Spot(y, 0));
        let (mut colour, mut aside) = (rgb(style.colour), 0);
        if let Some(bars) = self.bars() {
            let half = bars.half_width();
            let corners =
                [at(self.end(mark), -half), at(0.0, half)].map(|at| plot.backend_coord(&at));
            let bar = || self.pen.bar(style, corners, mark.doubt.is_some());
            self.pen.svg.with_tooltip(&mark.tooltip, bar)?;
            if self.is_cut(mark) {
                let [(left, top), (right, _)] = corners;
                let slash = [(left - PT, top + 7 * PT), (right + PT, top + 4 * PT)];
                return self.pen.stroke(slash, WHITE.stroke_width(20));
            }
            (colour, aside) = (AXIS, bars.dots_aside());
        }
        let dot = colour.mix(0.3).filled();
        plot.draw_series(mark.trials.iter().map(|y| Circle::new(at(*y, aside), DOT, dot)))?;

        let Some((low, high)) = mark.interval.filter(|(low, high)| low < high) else {
            return Ok(());
        };
        let (stroke, cap) = (colour.stroke_width(7), radius * 7 / 10);
        plot.draw_series([PathElement::new([at(low, 0), at(high, 0)], stroke)])?;
        for (end, inwards) in [(low, -1), (high, 1)] {
            let (x, y) = plot.backend_coord(&at(end, 0));
            // An arrowhead shows that the interval continues beyond the axis.
            let back = if self.grid.y[self.cell.row].cuts_off(end) { inwards * cap * 2 } else { 0 };
            self.pen.stroke([(x - cap, y + back), (x, y), (x + cap, y + back)], stroke)?;
        }
        Ok(())
    }

    /// Writes values above bars and beside published points, and letters beside marks that are not
    /// `ok`.
    fn annotate(&self, plot: &Plot<'_>, placed: &[Placed<'_>], radius: i32) {
        let point = |Placed(mark, _, nudge): &Placed<'_>, y: f64| {
            plot.backend_coord(&(Spot(mark.x, *nudge), Spot(y, 0)))
        };
        let mut space = Space::new(&self.pen.svg, self.corner, self.grid.panel);
        placed.iter().for_each(|p| space.take(point(p, p.0.y), (radius, radius)));
        if let Some(bars) = self.bars() {
            let dots = placed.iter().flat_map(|p| p.0.trials.iter().map(move |y| point(p, *y)));
            dots.for_each(|(x, y)| space.take((x + bars.dots_aside(), y), (DOT, DOT)));
        }
        if let Some(bars) = self.bars().filter(|bars| bars.shows_values()) {
            let upright = bars.upright_values(self.row()).is_some();
            for placed @ Placed(mark, ..) in placed {
                let end = mark.interval.map(|(_, high)| high);
                let end = end.filter(|end| !self.grid.y[self.cell.row].cuts_off(*end));
                let peak = mark.trials.iter().copied().chain(end).fold(mark.y, f64::max);
                let (x, y) =
                    point(placed, self.row().limits[1].map_or(peak, |high| high.min(peak)));
                let y = (y - 2 * PT).min(point(placed, self.end(mark)).1 - 2 * radius - PT);
                space.above(&text::rounded(mark.y), (x, y), upright);
            }
        }

        for placed @ Placed(mark, style, _) in placed {
            if style.is_published() && self.bars().is_none() {
                space.beside(&text::rounded(mark.y), SMALL, point(placed, mark.y), 2 * radius);
            }
        }
    }
}
