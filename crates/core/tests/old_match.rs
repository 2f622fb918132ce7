//! When a line that is older than its wait is the answer.

use std::time::{Duration, Instant};

use jobwarden_core::old_match::{LOOK_EVERY, Look, OldMatch, says_it_works};
use proptest::prelude::*;

const AGE: Duration = Duration::from_secs(5);
const LOOKS: u32 = 100;

/// How long the line is held back, given each look by its number.
fn held_for(look: impl Fn(u32) -> Look) -> Option<Duration> {
    let began = Instant::now();
    let mut old = OldMatch::new(AGE, began, began);
    let answered = (0..LOOKS).find(|number| {
        let now = old.next_look();
        old.add(look(*number), now);
        old.is_answer(now)
    });
    answered.map(|number| LOOK_EVERY * number)
}

proptest! {
    #[test]
    fn the_line_is_the_answer_only_after_the_work_and_within_two_seconds_of_it(
        delay in 0..6_u32, length in 0..50_u32, share in 1..12_u32,
    ) {
        let held = held_for(|number| Look {
            cpu: Some(LOOK_EVERY * number.saturating_sub(delay).min(length) / share),
            computing: (length > 0 && (delay..=delay + length).contains(&number)).then_some(Duration::ZERO),
            has_announced: false,
        });
        let end = if length == 0 { Duration::ZERO } else { LOOK_EVERY * (delay + length) };
        prop_assert!((end..end + Duration::from_secs(2)).contains(&held.unwrap()));
    }
}

#[test]
fn neither_work_from_before_the_line_nor_a_little_polling_holds_it_back() {
    let busy = |number| Look {
        cpu: Some(LOOK_EVERY * number),
        computing: Some(2 * AGE + LOOK_EVERY * number),
        has_announced: false,
    };
    let polling = |number| Look { cpu: Some(LOOK_EVERY * number / 10), ..Look::default() };
    assert!(held_for(busy).unwrap() < Duration::from_secs(2));
    assert!(held_for(polling).unwrap() < Duration::from_secs(2));
}

#[test]
fn output_says_that_work_goes_on_until_it_says_that_it_is_over() {
    let begun = "File change detected. Starting incremental compilation...\n\n";
    assert!(says_it_works(begun) && says_it_works(" RERUN  a.ts x1\n ✓ b.test.ts\n"));
    assert!(!says_it_works(&format!("{begun}Found 1 error. Watching for file changes.\n")));
    assert!(says_it_works("=== test session starts ===\ncollected 1 item\n\ntest_cart.py "));
    assert!(!says_it_works("GET /cart 200\n") && !says_it_works("Server running on port 80\n"));
}
