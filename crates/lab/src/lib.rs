//! Internal to hotcold: carries out a plan and stores the run.
