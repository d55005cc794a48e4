//! Internal to hotcold: the hot/cold load client.
