//! Runs commands in the background for AI agents.
