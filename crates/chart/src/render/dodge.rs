//! Moves overlapping marks side by side. Lines stay at the true values.

/// A mark's x on the page, and the range of y that its marker and interval cover.
pub struct Extent {
    pub x: i32,
    pub low: i32,
    pub high: i32,
}

/// The horizontal offset of each mark. Overlapping marks end up `step` apart, or closer if their
/// cluster would otherwise be wider than `most`.
pub fn nudges(marks: &[Extent], step: i32, most: i32) -> Vec<i32> {
    let mut order: Vec<usize> = (0..marks.len()).collect();
    order.sort_by_key(|index| (marks[*index].x, marks[*index].low));
    let mut nudges = vec![0; marks.len()];
    let mut rest = &mut order[..];
    while let Some(first) = rest.first().map(|index| &marks[*index]) {
        let mut reach = first.high;
        let joins = |index: &&usize| {
            let mark = &marks[**index];
            let touches = mark.x == first.x && mark.low <= reach;
            reach = reach.max(mark.high);
            touches
        };
        let size = rest.iter().take_while(joins).count().max(1);
        let (cluster, after) = rest.split_at_mut(size);
        // Left to right as in the legend.
        cluster.sort_unstable();
        let gaps = size as i32 - 1;
        let step = step.min(most / gaps.max(1));
        for (index, place) in cluster.iter().zip(0..) {
            nudges[*index] = step * (2 * place - gaps) / 2;
        }
        rest = after;
    }
    nudges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_marks_that_touch_move() {
        let marks = [(0, 5, 20), (0, 0, 10), (0, 30, 40), (90, 0, 40)];
        let marks = marks.map(|(x, low, high)| Extent { x, low, high });
        assert_eq!(nudges(&marks, 10, 100), [-5, 5, 0, 0]);
        assert_eq!(nudges(&marks, 10, 4), [-2, 2, 0, 0]);
    }
}
