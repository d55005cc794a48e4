//! Divides a count into nearly equal whole parts that add up to the total.

/// The size of part number `part`, from 0, when `total` is split into `parts`. The first parts get
/// one extra each until the remainder is used up.
pub fn of(total: u32, parts: usize, part: usize) -> u32 {
    (total as usize / parts + usize::from(part < total as usize % parts)) as u32
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn shares_are_even_add_up_and_fit_in_those_of_a_larger_total(
            total in 0u32..10_000_000, more in 0u32..200, parts in 1usize..100,
        ) {
            let shares: Vec<u32> = (0..parts).map(|part| of(total, parts, part)).collect();
            prop_assert_eq!(shares.iter().sum::<u32>(), total);
            prop_assert!(shares[0] - shares[parts - 1] <= 1);
            for (part, share) in shares.into_iter().enumerate() {
                prop_assert!(share <= of(total + more, parts, part));
            }
        }
    }
}
