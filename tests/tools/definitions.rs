//! What a model is told about the tools.

use jobwarden::tools::{Api, Risk, ToolSet};
use serde_json::{Value, json};

use crate::agent::{Agent, assert_has, text};

const REFERENCE: &str = include_str!("../../docs/tools.md");

fn every_set() -> impl Iterator<Item = ToolSet> {
    ToolSet::names().map(|name| name.parse().unwrap())
}

#[test]
#[cfg_attr(windows, ignore = "needs Unix")]
fn schemas_are_flat_and_have_only_keywords_that_every_client_takes() {
    for tool in every_set().flat_map(|set| set.tools().to_vec()) {
        let schema = tool.schema();
        assert_eq!(schema["type"], "object");
        assert!(schema.keys().all(|key| ["type", "properties", "required"].contains(&&**key)));
        let properties = schema["properties"].as_object().unwrap();
        for (name, property) in properties {
            let mut keys = property.as_object().unwrap().keys();
            assert!(keys.all(|key| ["type", "description", "items", "enum"].contains(&&**key)));
            let kind = text(&property["type"]);
            assert!(["string", "integer", "boolean", "array"].contains(&kind), "{name}");
            assert_eq!(property["items"] == json!({"type": "string"}), kind == "array", "{name}");
            assert!(!text(&property["description"]).is_empty(), "{name}");
        }
        let mut required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
        assert!(required.all(|name| properties.contains_key(text(name))));
    }
}

#[test]
fn only_tools_that_leave_processes_alone_are_read_only() {
    let set = ToolSet::jobs();
    let marks: Vec<_> =
        set.tools().iter().map(|tool| (tool.name(), tool.risk(), tool.is_read_only())).collect();
    let expected = [
        ("job_start", Risk::High, false),
        ("job_wait", Risk::Low, true),
        ("job_read", Risk::Low, true),
        ("job_send", Risk::High, false),
        ("job_kill", Risk::Medium, false),
        ("job_list", Risk::Low, true),
    ];
    assert_eq!(marks, expected);
}

#[test]
fn each_model_api_gets_the_definitions_in_its_own_form() {
    let set = ToolSet::jobs();
    let kill = set.tool("job_kill").unwrap();
    let (description, schema) = (kill.description(), kill.schema());
    let function = json!({"name": "job_kill", "description": description, "parameters": schema});
    assert_eq!(
        set.definitions(Api::Anthropic)[4],
        json!({"name": "job_kill", "description": description, "input_schema": schema})
    );
    assert_eq!(
        set.definitions(Api::OpenAiChat)[4],
        json!({"type": "function", "function": function})
    );
    assert_eq!(set.definitions(Api::Gemini)[0]["functionDeclarations"][4], function);
    let responses = &set.definitions(Api::OpenAiResponses)[4];
    assert_has(responses, function);
    assert_has(responses, json!({"type": "function", "strict": false}));
}

#[test]
fn an_unknown_set_is_refused_with_the_known_ones() {
    let error = "job".parse::<ToolSet>().unwrap_err();
    assert!(every_set().all(|set| error.message.contains(set.name())), "{error}");
}

fn section(heading: &str) -> &'static str {
    let (_, rest) = REFERENCE.split_once(&format!("\n{heading}\n")).expect(heading);
    rest.split("\n#").next().unwrap()
}

/// The cells of each row that starts with a name in code.
fn rows(section: &str) -> Vec<Vec<&str>> {
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `"));
    rows.map(|row| row.split('|').map(|cell| cell.trim().trim_matches('`')).collect()).collect()
}

#[test]
fn the_reference_has_exactly_each_tools_arguments_with_their_types_and_defaults() {
    for tool in ToolSet::jobs().tools() {
        let own = section(&format!("### `{}`", tool.name()));
        let mut documented = rows(own);
        if own.contains("(#wait-arguments)") {
            documented.extend(rows(section("### Wait arguments")));
        }
        let schema = tool.schema();
        let properties = schema["properties"].as_object().unwrap();
        let names: Vec<_> = documented.iter().map(|row| row[0]).collect();
        assert_eq!(names, properties.keys().collect::<Vec<_>>(), "{}", tool.name());
        for row in documented {
            let (name, kind, default) = (row[0], row[1], row[2]);
            assert_eq!(properties[name]["type"], kind, "{name}");
            let required = schema.get("required").and_then(Value::as_array);
            let is_required = required.is_some_and(|names| names.contains(&name.into()));
            assert_eq!(default == "required", is_required, "{name}");
            if let Some((_, told)) = text(&properties[name]["description"]).split_once("(default ")
            {
                assert_eq!(told.split(')').next(), Some(default), "{name}");
            }
        }
    }
}

#[tokio::test]
#[cfg_attr(windows, ignore = "needs Unix")]
async fn the_reference_names_every_field_of_results_rows_and_records() {
    let agent = Agent::new().await;
    let flood =
        json!({"command": r"seq 99999; printf '\0\n'; sleep 300", "until": "␀", "name": "a"});
    let menu = json!({"command": r"printf '\e[?1049h\e[7mone'; read", "pty": true});
    let results = [
        agent.patient("job_start", flood).await,
        agent.patient("job_start", menu).await,
        agent.run("sleep 300 &").await,
        agent.call("job_list", json!({"job": "a"})).await,
        agent.call("job_list", json!({})).await["jobs"][0].clone(),
        agent.call("job_kill", json!({"job": "a"})).await,
    ];
    let (_, documented) = REFERENCE.split_once("\n## Results\n").unwrap();
    for name in results.iter().flat_map(|result| result.as_object().unwrap().keys()) {
        assert!(documented.contains(&format!("`{name}`")), "{name}");
    }
}
