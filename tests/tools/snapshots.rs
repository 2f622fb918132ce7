//! The definitions and the fields that prompts and programs are written against.

use std::collections::BTreeMap;

use jobwarden::tools::ToolSet;
use jobwarden::tools::mcp::Approver;
use jobwarden::tools::schema::{self, Record, Type};
use serde_json::json;

use crate::client::Client;
use crate::snapshot::assert_snapshot;

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn each_sets_list_of_tools_is_as_its_snapshot() {
    for set in ToolSet::names() {
        let home = tempfile::tempdir().unwrap();
        let (mut client, _server) = Client::of_program(home.path(), &["--tools", set]);
        client.initialize("2025-11-25").await;
        let list = client.request("tools/list", json!({})).await;
        assert_snapshot(&format!("tools/{set}.json"), &format!("{:#}\n", list["result"]["tools"]));
    }
}

#[test]
fn the_fields_of_results_events_and_approvals_are_as_their_snapshot() {
    let mut records = BTreeMap::new();
    for record in [schema::RESULTS, schema::EVENTS, Approver::REQUESTS].into_iter().flatten() {
        describe(record, &mut records);
    }
    assert_snapshot("tools/fields.txt", &records.into_values().collect::<Vec<_>>().join("\n"));
}

/// Adds the text of a record, and of those that it holds, to `records`.
fn describe(record: &Record, records: &mut BTreeMap<&'static str, String>) {
    let mut text = format!("{}\n", record.name);
    for field in schema::flatten(record.fields) {
        text += &format!("  {}: {}\n", field.name, type_name(field.kind, records));
    }
    records.insert(record.name, text);
}

fn type_name(kind: Type, records: &mut BTreeMap<&'static str, String>) -> String {
    match kind {
        Type::Maybe(kind) => format!("optional {}", type_name(*kind, records)),
        Type::List(kind) => format!("list of {}", type_name(*kind, records)),
        Type::Enum(name) => name.to_owned(),
        Type::Record(record) => {
            describe(record, records);
            record.name.to_owned()
        }
        plain => format!("{plain:?}").to_lowercase(),
    }
}
