//! Cleaning, paging, fitting and searching, through the public API.

mod cleaning;
mod failures;
mod fitting;
mod folding;
mod log;
mod matching;
mod paging;
mod properties;
mod searching;
mod speed;
mod telling;
