//! Writes everything that people read about a run: findings, warnings, tables and report.html.
//!
//! It must not know the runner. It returns text, and opens no file.
#![forbid(unsafe_code)]

pub mod comparison;
pub mod cost_tables;
pub mod estimate;
pub mod explanation;
pub mod finding;
pub mod html;
pub mod idle;
pub mod load;
mod method;
pub mod pages;
pub mod result_tables;
pub mod several;
pub mod table;
pub mod timeline;
pub mod typeset;
pub mod verdict;
pub mod warning;
