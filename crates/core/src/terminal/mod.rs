//! The screen of a terminal job, and the keys that are sent to it.
