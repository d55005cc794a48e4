//! Tables with an entry for each descriptor.

/// Tables grow by this many entries. Doubling could double the memory cost of an idle connection.
const STEP: usize = 256;

/// The entry at `index`, for which the table grows if it has to.
pub fn entry<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        let length = (index + 1).next_multiple_of(STEP);
        table.reserve_exact(length - table.len());
        table.resize_with(length, T::default);
    }
    &mut table[index]
}
