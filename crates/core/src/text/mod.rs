//! Turns the raw bytes of a log into text that a model can use.
