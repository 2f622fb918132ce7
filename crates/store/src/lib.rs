//! Part of jobwarden.
