//! `job_list`.

use jobwarden_core::{JobId, List, Listing, Result, Status};
use serde_json::Value;

use super::{brief, optional_job};
use crate::arguments::Arguments;
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult, fields};

const DESCRIPTION: &str = "List live jobs and the last ten ended. With job: its processes, ports \
    and log path.";

const PAGE_ROWS: usize = 50;
/// Further queued jobs are only counted.
const QUEUED_ROWS: usize = 20;

pub(super) fn tool() -> Tool {
    let schema = Schema::default()
        .optional("job", Kind::Text, super::JOB)
        .optional("all", Kind::Flag, "The whole history")
        .optional("cursor", Kind::Positive, "From the last page");
    Tool::new("job_list", DESCRIPTION, Risk::Low, schema, run)
}

async fn run(mut arguments: Arguments, context: Context) -> Result<ToolResult> {
    let session = &context.session;
    if let Some(job) = optional_job(&mut arguments, session).await {
        return Ok(fields::record(&session.inspect(job).await?).into());
    }
    let after = arguments.number("cursor").map(JobId::new);
    let is_history = arguments.flag("all") || after.is_some();
    let mut list = if is_history { List::history(after, PAGE_ROWS) } else { List::default() };
    list.alerts = true;
    let mut listing = session.list(list.usage()).await?;
    if is_history {
        return Ok(brief::listing(fields::listing(&fit(listing, context.budget))));
    }
    let mut queued = 0;
    listing.jobs.retain(|job| {
        queued += usize::from(job.status == Status::Queued);
        job.status != Status::Queued || queued <= QUEUED_ROWS
    });
    let mut fields = fields::listing(&listing);
    if queued > QUEUED_ROWS {
        fields.insert("more_queued".into(), (queued - QUEUED_ROWS).into());
    }
    Ok(brief::listing(fields))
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
