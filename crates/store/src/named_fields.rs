//! The named fields of a record: all of a job that the positional body before them does not hold.
//!
//! They are a JSON object of the fields of `JobInfo` that differ from what the body alone gives. No
//! field is listed here, so a new one is stored as soon as `JobInfo` has it. For the same reason, a
//! field must keep its serde name, or its stored values are passed over.

use jobwarden_core::JobInfo;
use serde::Deserialize;
use serde::de::Error;
use serde_json::{Map, Result, Value};

/// The fields of `job` that differ from those of `in_body`. If none does, there are no bytes.
pub(crate) fn encode(job: &JobInfo, in_body: &JobInfo) -> Result<Vec<u8>> {
    if job == in_body {
        return Ok(Vec::new());
    }
    let (mut fields, known) = (fields_of(job)?, fields_of(in_body)?);
    fields.retain(|name, value| known.get(name) != Some(value));
    serde_json::to_vec(&fields)
}

/// The job with the fields in `bytes` added. A later release may have written them, so a name or a
/// value that is not understood costs only that field.
pub(crate) fn decode(bytes: &[u8], in_body: JobInfo) -> JobInfo {
    if bytes.is_empty() {
        return in_body;
    }
    let fields: Map<String, Value> = serde_json::from_slice(bytes).unwrap_or_default();
    fields
        .into_iter()
        .fold(in_body, |job, (name, value)| with_field(&job, name, value).unwrap_or(job))
}

fn with_field(job: &JobInfo, name: String, value: Value) -> Result<JobInfo> {
    let mut fields = fields_of(job)?;
    fields.insert(name, value);
    JobInfo::deserialize(Value::Object(fields))
}

fn fields_of(job: &JobInfo) -> Result<Map<String, Value>> {
    match serde_json::to_value(job)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(Error::custom("a job is not written as an object")),
    }
}
