//! Keeps the text form of a result within the host's budget.

use crate::{Context, ToolResult};

/// The result for the largest page, of at most `most` bytes, whose text form is within the budget.
/// JSON's escapes and the fields that repeat a page make that form much longer than the page.
///
/// A budget can be too small for the other fields alone. It then caps only the page.
pub(super) fn fit(
    context: &Context,
    most: usize,
    result_for: impl Fn(usize) -> ToolResult,
) -> ToolResult {
    let most = most.min(context.budget);
    let mut best = result_for(most);
    if best.text.len() <= context.text_budget {
        return best;
    }
    let (mut fits, mut too_long) = (0, most);
    while fits + 1 < too_long {
        let middle = fits.midpoint(too_long);
        let result = result_for(middle);
        if result.text.len() <= context.text_budget {
            fits = middle;
            best = result;
        } else {
            too_long = middle;
        }
    }
    best
}
