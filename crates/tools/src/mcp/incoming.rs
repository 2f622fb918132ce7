//! Turns a line from the client into a message, or into the error that answers it.

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, RequestId, ServerJsonRpcMessage,
};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

/// The most names and values in one message. Each takes up to some hundred bytes once it is parsed,
/// however short its text.
pub(super) const MOST_VALUES: usize = 100_000;
/// The longest message that is no tool call. rmcp copies those several times.
const MOST_OTHER_BYTES: usize = 4 << 20;

/// A call's arguments as they came. rmcp would copy them, and refuse all but an object.
#[derive(Debug, Clone)]
pub(super) struct RawArguments(pub Value);

pub(super) enum Incoming {
    Message(ClientJsonRpcMessage),
    Refused(ServerJsonRpcMessage),
    /// A blank line, or a broken notification, which gets no answer.
    Nothing,
}

pub(super) fn parse(line: &[u8]) -> Incoming {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    if line.is_empty() {
        return Incoming::Nothing;
    }
    if has_more_values_than(line, MOST_VALUES) {
        let fault = format!(
            "the message has more than the limit of {MOST_VALUES} JSON names and values, so nothing ran: \
             send it in parts, or use a file"
        );
        // Passing over the values costs no memory.
        let error = match serde_json::from_slice::<IgnoredAny>(line) {
            Ok(_) => ErrorData::invalid_request(fault, None),
            Err(cause) => ErrorData::parse_error(format!("the line is not JSON: {cause}"), None),
        };
        return refuse(error, last_id(line).or_else(|| find_id(line)));
    }
    let mut message: Value = match serde_json::from_slice(line) {
        Ok(message) => message,
        Err(cause) => {
            let error = ErrorData::parse_error(format!("the line is not JSON: {cause}"), None);
            return refuse(error, find_id(line));
        }
    };
    let id = message.get("id").map(|id| RequestId::deserialize(id).ok());
    if let Some(Some(id)) = &id
        && message["method"] == "tools/call"
        && message["jsonrpc"] == "2.0"
    {
        return tool_call(&mut message, id.clone());
    }
    let is_notification = id.is_none() && message["method"].is_string();
    if line.len() > MOST_OTHER_BYTES {
        return if is_notification {
            Incoming::Nothing
        } else {
            too_long(line, line, MOST_OTHER_BYTES)
        };
    }
    match ClientJsonRpcMessage::deserialize(message) {
        Ok(message) => Incoming::Message(message),
        Err(_) if is_notification => Incoming::Nothing,
        Err(_) => {
            let fault = "the line is not one JSON-RPC 2.0 message: send an object with jsonrpc, id \
                         and method on each line";
            refuse(ErrorData::invalid_request(fault, None), id.flatten())
        }
    }
}

/// Counts without parsing: every name or value but the first follows one of `[{,:` outside a string.
pub(super) fn has_more_values_than(line: &[u8], most: usize) -> bool {
    if line.len() <= most {
        return false;
    }
    let (mut rest, mut count) = (line.iter(), 1);
    while let Some(byte) = rest.next() {
        match byte {
            b'[' | b'{' | b',' | b':' if count == most => return true,
            b'[' | b'{' | b',' | b':' => count += 1,
            b'"' => rest = after_string(rest.as_slice()).iter(),
            _ => {}
        }
    }
    false
}

/// What follows the closing quote of the string that `text` is the inside of.
fn after_string(mut text: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', text) {
        if text[at] == b'"' {
            return &text[at + 1..];
        }
        text = text.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// This also spares the one frequent request from being tried as every other kind in turn.
fn tool_call(message: &mut Value, id: RequestId) -> Incoming {
    let params = message.get_mut("params").and_then(Value::as_object_mut);
    let arguments = params.and_then(|params| params.remove("arguments"));
    match CallToolRequest::deserialize(message.take()) {
        Ok(mut call) => {
            call.extensions.insert(RawArguments(arguments.unwrap_or_default()));
            Incoming::Message(ClientJsonRpcMessage::request(
                ClientRequest::CallToolRequest(call),
                id,
            ))
        }
        Err(cause) => {
            let fault = format!("tools/call needs params with a name: {cause}");
            refuse(ErrorData::invalid_params(fault, None), Some(id))
        }
    }
}

/// The answer to a line of which only the `start` and the `end` were kept.
pub(super) fn too_long(start: &[u8], end: &[u8], limit: usize) -> Incoming {
    let fault = format!(
        "the message is longer than the limit of {} MiB, so nothing ran: send it in parts, or use a file",
        limit >> 20
    );
    refuse(ErrorData::invalid_request(fault, None), find_id(start).or_else(|| last_id(end)))
}

fn refuse(error: ErrorData, id: Option<RequestId>) -> Incoming {
    Incoming::Refused(ServerJsonRpcMessage::error(error, id))
}

/// The id of a message that does not parse, without which its client would wait for ever.
fn find_id(line: &[u8]) -> Option<RequestId> {
    struct Finder<'a>(&'a mut Option<RequestId>);

    impl<'de> Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
            while let Some(name) = members.next_key::<String>()? {
                if name == "id" {
                    *self.0 = Some(members.next_value()?);
                    break;
                }
                members.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let mut id = None;
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(Finder(&mut id));
    id
}

/// Some clients write the id as the last member.
fn last_id(end: &[u8]) -> Option<RequestId> {
    let key = br#""id":"#;
    let value = &end[memchr::memmem::rfind(end, key)? + key.len()..];
    serde_json::from_slice(value.trim_ascii_end().strip_suffix(b"}")?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn values_are_counted_exactly_whatever_their_strings_hold(
            members in prop::collection::btree_map(r#"["\\,:\[{a]{0,9}"#, r#"["\\,:\[{a\n]{0,9}"#, 1..9),
        ) {
            let (line, values) = (serde_json::to_vec(&members).unwrap(), 1 + 2 * members.len());
            prop_assert!(has_more_values_than(&line, values - 1));
            prop_assert!(!has_more_values_than(&line, values));
        }
    }
}
