//! Govern what AI agents do.
