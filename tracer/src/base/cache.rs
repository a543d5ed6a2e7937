//! A cache of a fixed size.
