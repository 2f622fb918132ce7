//! `job_list`.

use jobwarden_core::{JobId, List, Listing, Result, Status};
use serde_json::Value;

use super::{brief, optional_job};
use crate::arguments::{arguments, invalid};
use crate::schema::Count;
use crate::{Context, Risk, Tool, ToolResult, fields, results};

const DESCRIPTION: &str = "List live jobs and the last ten ended. With job, show its processes, \
    ports and log path.";

const PAGE_ROWS: usize = 50;
/// Further queued jobs are only counted.
const QUEUED_ROWS: u64 = 20;

arguments! {
    struct Arguments {
        job: Option<String> => super::JOB,
        all: bool => "The whole history",
        cursor: Count => "From the last page",
    }
}

pub(super) fn tool() -> Tool {
    Tool::new("job_list", DESCRIPTION, Risk::Low, run)
}

async fn run(arguments: Arguments, context: Context) -> Result<ToolResult> {
    let session = &context.session;
    let after = arguments.cursor.get().map(JobId::new);
    let is_history = arguments.all || after.is_some();
    if let Some(job) = optional_job(arguments.job, &context).await {
        if is_history {
            return Err(invalid("job gives one job's record: leave all and cursor out"));
        }
        return Ok(fields::record(&session.inspect(job).await?).into());
    }
    let mut list = if is_history { List::history(after, PAGE_ROWS) } else { List::default() };
    list.alerts = true;
    let mut listing = session.list(list.usage()).await?;
    listing.jobs.retain(|job| !job.hidden);
    if is_history {
        // Later jobs take the places of the hidden ones.
        while listing.jobs.len() < PAGE_ROWS && listing.next.is_some() {
            let more = List::history(listing.next, PAGE_ROWS - listing.jobs.len());
            let more = session.list(more.usage()).await?;
            listing.jobs.extend(more.jobs.into_iter().filter(|job| !job.hidden));
            listing.damaged.extend(more.damaged);
            listing.next = more.next;
        }
        return Ok(brief::listing(fields::listing(&fit(listing, context.budget))));
    }
    let mut queued = 0;
    listing.jobs.retain(|job| {
        queued += u64::from(job.status == Status::Queued);
        job.status != Status::Queued || queued <= QUEUED_ROWS
    });
    Ok(brief::listing(results::Listing::new(&listing, queued.saturating_sub(QUEUED_ROWS)).into()))
}

/// Ends a page early where its rows outgrow the budget. One always stays, so that paging moves on.
fn fit(mut page: Listing, budget: usize) -> Listing {
    let mut bytes = 0;
    let fitting = page.jobs.iter().take_while(|job| {
        bytes += Value::from(fields::row(job)).to_string().len();
        bytes <= budget
    });
    let rows = fitting.count().max(1);
    if rows < page.jobs.len() {
        page.jobs.truncate(rows);
        page.next = page.jobs.last().map(|job| job.id);
    }
    page
}
