//! Internal to hotcold: the HTTP responder and its event mechanisms.
