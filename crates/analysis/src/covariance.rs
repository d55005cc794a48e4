//! Analysis of covariance: how much of the variation within groups do a few covariates explain?

use std::array;

use crate::statistics::average;

/// The number of covariates. One that was not measured is zero in every sample.
pub const COVARIATES: usize = 3;

/// A value for each covariate.
pub type Vector = [f64; COVARIATES];
type Matrix = [Vector; COVARIATES];

/// The fit and its residual variance depend on each other. They settle within this many rounds.
const ROUNDS: usize = 4;

/// Keeps noiseless data from making the equations singular.
const LEAST_VARIANCE: f64 = 1e-12;

/// One observation.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// What is to be explained.
    pub y: f64,
    /// The covariates.
    pub x: Vector,
}

impl Sample {
    /// The mean of one or more samples.
    pub fn mean(samples: &[Self]) -> Self {
        let of = |part: &dyn Fn(&Self) -> f64| average(&Vec::from_iter(samples.iter().map(part)));
        Self { y: of(&|it| it.y), x: array::from_fn(|index| of(&|it| it.x[index])) }
    }

    /// The difference from another sample.
    pub fn minus(&self, other: &Self) -> Self {
        Self { y: self.y - other.y, x: array::from_fn(|index| self.x[index] - other.x[index]) }
    }
}

/// What is known of the slopes before the fit. It matters only where the samples say little.
#[derive(Clone, Copy, Debug)]
pub struct Prior {
    /// The usual slopes.
    pub slopes: Vector,
    /// Their standard deviations.
    pub spreads: Vector,
}

/// Slopes fitted by ridge regression, towards a [`Prior`].
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// The slope of y on each covariate.
    pub slopes: Vector,
    /// The variance of what the slopes leave unexplained.
    pub variance: f64,
    /// The degrees of freedom of that variance.
    pub freedom: f64,
    inverse: Matrix,
}

impl Fit {
    /// Fits common slopes to the variation within each group. Differences between the groups play
    /// no part. `None` if the groups have fewer than two degrees of freedom together.
    pub fn within<'a>(groups: impl Iterator<Item = &'a [Sample]>, prior: Prior) -> Option<Self> {
        let (mut samples, mut freedom) = (Vec::new(), 0.0);
        for group in groups {
            let mean = Sample::mean(group);
            samples.extend(group.iter().map(|sample| sample.minus(&mean)));
            freedom += group.len() as f64 - 1.0;
        }
        if freedom < 2.0 {
            return None;
        }
        let sum = |term: &dyn Fn(&Sample) -> f64| samples.iter().map(term).sum::<f64>();
        let squares = |slopes: &Vector| sum(&|it| (it.y - dot(slopes, &it.x)).powi(2));
        let xx: Matrix = array::from_fn(|i| array::from_fn(|j| sum(&|it| it.x[i] * it.x[j])));
        let xy: Vector =
            array::from_fn(|i| sum(&|it| it.x[i] * (it.y - dot(&prior.slopes, &it.x))));
        let refit = |variance: f64| {
            let mut ridged = xx;
            for (index, spread) in prior.spreads.iter().enumerate() {
                ridged[index][index] += variance.max(LEAST_VARIANCE) / spread.powi(2);
            }
            let inverse = invert(&ridged);
            let slopes = array::from_fn(|i| prior.slopes[i] + dot(&inverse[i], &xy));
            let fitted: f64 = (0..COVARIATES).map(|i| dot(&inverse[i], &xx[i])).sum();
            let freedom = (freedom - fitted).max(1.0);
            Self { slopes, variance: squares(&slopes) / freedom, freedom, inverse }
        };
        // With hardly more samples than slopes, repeated rounds would explain all the noise away.
        let rounds = if freedom > COVARIATES as f64 { ROUNDS } else { 1 };
        let first = refit(squares(&prior.slopes) / freedom);
        Some((1..rounds).fold(first, |fit, _| refit(fit.variance)))
    }

    /// What is left of a sample's y when its covariates are taken back to zero.
    pub fn adjust(&self, sample: &Sample) -> f64 {
        sample.y - dot(&self.slopes, &sample.x)
    }

    /// The variance that the slopes' uncertainty adds to an adjustment over this distance.
    pub fn variance_over(&self, distance: &Vector) -> f64 {
        self.variance * dot(distance, &self.inverse.map(|row| dot(&row, distance)))
    }
}

fn dot(first: &Vector, second: &Vector) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

/// Inverts a symmetric matrix by its cofactors.
fn invert(matrix: &Matrix) -> Matrix {
    let at = |row: usize, column: usize| matrix[row % COVARIATES][column % COVARIATES];
    let cofactors: Matrix = array::from_fn(|i| {
        array::from_fn(|j| {
            at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1)
        })
    });
    let determinant = dot(&matrix[0], &cofactors[0]);
    cofactors.map(|row| row.map(|cofactor| cofactor / determinant))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const VAGUE: Prior = Prior { slopes: [0.0; 3], spreads: [1e6; 3] };

    fn samples(rows: &[[f64; 4]]) -> Vec<Sample> {
        rows.iter().map(|[y, x @ ..]| Sample { y: *y, x: *x }).collect()
    }

    /// The expected values are NumPy's: lstsq with a column of ones for each group.
    #[test]
    fn a_vague_prior_gives_least_squares() {
        let first =
            samples(&[[1., 2., 1., 0.], [3., 1., 4., 1.], [2., 5., 2., 1.], [7., 3., 8., 0.]]);
        let second =
            samples(&[[9., 1., 1., 2.], [8., 4., 2., 1.], [14., 2., 7., 5.], [9., 6., 3., 1.]]);
        let fit = Fit::within([&first[..], &second].into_iter(), VAGUE).unwrap();
        let ours = [&fit.slopes[..], &[fit.variance, fit.freedom, fit.variance_over(&[1.0; 3])]];
        let numpy = [-0.1144742, 0.8205306, 0.2975600, 0.5505868, 3.0000000, 0.1175169];
        assert!(ours.concat().iter().zip(numpy).all(|(a, b)| (a - b).abs() < 1e-6), "{ours:?}");
    }

    #[test]
    fn a_covariate_that_never_varied_keeps_its_prior() {
        let group = samples(&[[1.0, 1.0, 0.0, 0.0], [2.1, 2.0, 0.0, 0.0], [2.9, 3.0, 0.0, 0.0]]);
        let prior = Prior { slopes: [0.5, 0.2, 1.0], spreads: [0.3; 3] };
        let fit = Fit::within([&group[..]].into_iter(), prior).unwrap();
        assert_eq!(fit.slopes[1..], [0.2, 1.0]);
        assert!(Fit::within([&group[..2]].into_iter(), prior).is_none());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_difference_between_groups_does_not_move_the_slopes(
            rows in prop::collection::vec(prop::array::uniform4(-1.0..1.0f64), 12..30),
            offset in prop::array::uniform4(-5.0..5.0f64),
        ) {
            let (all, offset) = (samples(&rows), samples(&[offset])[0]);
            let (first, second) = all.split_at(6);
            let moved: Vec<Sample> = second.iter().map(|it| it.minus(&offset)).collect();
            let slopes = |second| Fit::within([first, second].into_iter(), VAGUE).unwrap().slopes;
            prop_assert!(slopes(second).iter().zip(slopes(&moved)).all(|(a, b)| (a - b).abs() < 1e-6));
        }
    }
}
