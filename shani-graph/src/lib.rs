//! Agent graphs with trust-aware edges.
