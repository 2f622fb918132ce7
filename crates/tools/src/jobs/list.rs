//! `job_list`.

use jobwarden_core::{JobId, List, Listing, Result};
use serde_json::Value;

use super::{brief, optional_job};
use crate::arguments::Arguments;
use crate::schema::{Kind, Schema};
use crate::{Context, Risk, Tool, ToolResult, fields};

const DESCRIPTION: &str = "List live jobs and the last ten ended. With job: its processes, ports \
    and log path.";

const PAGE_ROWS: usize = 50;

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
    let listing = if arguments.flag("all") || after.is_some() {
        fit(session.list(List::history(after, PAGE_ROWS)).await?, context.budget)
    } else {
        session.list(List::default()).await?
    };
    Ok(brief::listing(fields::listing(&listing)))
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
