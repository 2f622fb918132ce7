"""A model's API on loopback, whose answers a test dictates one turn at a time."""

import json
import queue
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

# Only a test that fails waits this long.
PATIENCE = 120


@dataclass
class Call:
    """The model's use of a tool: one of jobwarden's, or else one of the client's own."""

    id: str
    tool: str
    arguments: Json
    is_jobwarden: bool


def text_of(content: str | list[Json]) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Api(ABC):
    """One vendor's wire format."""

    @abstractmethod
    def events(self, call: Call | None) -> list[Json]:
        """The stream of an answer that makes this call, or that ends the turn."""

    @abstractmethod
    def result(self, request: Json, call: Call) -> str:
        """The text that the request shows the model as the call's result."""

    def tools(self, request: Json) -> list[Json]:
        """The tools that the model is shown. A side request, as for a title, has none."""
        return list(request.get("tools") or [])


class Anthropic(Api):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def events(self, call: Call | None) -> list[Json]:
        block: Json = {"type": "text", "text": ""}
        delta: Json = {"type": "text_delta", "text": "done"}
        if call:
            name = self.prefix + call.tool if call.is_jobwarden else call.tool
            block = {"type": "tool_use", "id": call.id, "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call.id if call else 'end'}", "type": "message", "role": "assistant", "model": "mock"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]

    def result(self, request: Json, call: Call) -> str:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        (block,) = [block for content in contents for block in content if block.get("tool_use_id") == call.id]
        return text_of(block["content"])

    def tools(self, request: Json) -> list[Json]:
        return [tool for tool in super().tools(request) if not tool.get("defer_loading")]


class OpenAi(Api):
    def events(self, call: Call | None) -> list[Json]:
        item: Json = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
        if call:
            item = {"type": "function_call", "call_id": call.id, "name": call.tool}
            item["arguments"] = json.dumps(call.arguments)
            if call.is_jobwarden:
                item["namespace"] = "mcp__jobwarden"
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": "response"}},
        ]

    def result(self, request: Json, call: Call) -> str:
        (item,) = [item for item in request["input"] if item.get("call_id") == call.id and "output" in item]
        return text_of(item["output"])

    def tools(self, request: Json) -> list[Json]:
        return super().tools(request) + [tool for item in request["input"] for tool in item.get("tools", [])]


class Google(Api):
    def events(self, call: Call | None) -> list[Json]:
        part: Json = {"text": "done"}
        if call:
            # Gemini CLI adds this argument to every schema, and tells the model to set it.
            arguments = {**call.arguments, "wait_for_previous": True}
            name = f"mcp_jobwarden_{call.tool}" if call.is_jobwarden else call.tool
            part = {"functionCall": {"id": call.id, "name": name, "args": arguments}}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]

    def result(self, request: Json, call: Call) -> str:
        (response,) = [part["functionResponse"] for part in request["contents"][-1]["parts"]]
        return "".join(response["response"].values())


class Model:
    """Holds each request of the conversation until the test answers it."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self.requests: queue.Queue[Json] = queue.Queue()
        self.answers: queue.Queue[Call | None] = queue.Queue()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if "count" in self.path.lower():
                    self.send_error(404)
                    return
                events = model.answer(request)
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in events:
                    name = f"event: {event['type']}\n" if "type" in event else ""
                    self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

            def log_message(self, format: str, *args: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, request: Json) -> list[Json]:
        if not self.api.tools(request):
            return self.api.events(None)
        self.requests.put(request)
        return self.api.events(self.answers.get())

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()
