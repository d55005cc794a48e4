//! Figures of made-up runs, read back. Every page is also checked for overlapping or lost text.

mod appearance;
mod meaning;
mod page;
mod run;
mod shapes;
