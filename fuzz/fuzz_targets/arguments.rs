//! Any JSON, as the arguments of any tool, gets a result.
#![no_main]

use jobwarden::tools::{Context, ToolSet};
use jobwarden_fuzz::HOST;
use serde_json::{Map, Value};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, Vec<(u8, &str)>)| {
    let (set, tool, given) = input;
    let names: Vec<&str> = ToolSet::names().collect();
    let set: ToolSet = names[usize::from(set) % names.len()].parse().unwrap();
    let tool = &set.tools()[usize::from(tool) % set.tools().len()];
    let schema = tool.schema();
    let known: Vec<&String> = schema["properties"].as_object().unwrap().keys().collect();
    let argument = |(name, text): (u8, &str)| {
        let name = known.get(usize::from(name) % (known.len() + 1)).map_or(text, |name| name);
        (name.to_owned(), serde_json::from_str(text).unwrap_or_else(|_| Value::from(text)))
    };
    let arguments: Map<String, Value> = given.into_iter().map(argument).collect();
    HOST.runtime.block_on(async {
        let result = tool.call(arguments.into(), &Context::new(HOST.session().await)).await;
        assert!(!result.unwrap().text.is_empty());
    });
});
