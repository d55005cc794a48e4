//! Internal to hotcold: figures from summaries.
