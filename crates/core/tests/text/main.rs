//! Cleaning, paging, fitting and searching, through the public API.

mod cleaning;
mod fitting;
mod log;
mod matching;
mod paging;
mod properties;
mod searching;
