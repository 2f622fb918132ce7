"""The tools for a model's loop, as far as they are the same with and without asyncio."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from ._record import Json
from ._requests import Request, end_started
from .errors import InvalidArgumentError

Api = Literal["anthropic", "openai_chat", "openai_responses", "gemini"]
SetName = Literal["jobs", "bash", "shells", "channels", "process", "anthropic", "openai"]


class CallOptions(TypedDict, total=False):
    """What the host adds to a model's call."""

    budget: int
    "The most bytes of output in the result"
    cwd: str | os.PathLike[str]
    "Where its jobs start"
    env: Mapping[str, str | None]
    "Variables for its jobs. None removes one"
    labels: Mapping[str, str]
    "Carried by its jobs' records and events"


@dataclass(frozen=True)
class Tool:
    """A tool that a model can call."""

    name: str
    description: str
    schema: dict[str, Any]
    "The JSON Schema of its arguments"
    risk: Literal["low", "medium", "high"]
    "It only looks, can end jobs, or can run any command"
    read_only: bool


@dataclass(frozen=True)
class ToolResult:
    """The answer to a model's call, in two forms that are each complete alone."""

    text: str
    structured: dict[str, Any]
    is_error: bool
    "Whether the call failed. A command that fails is a normal result"


def describe(name: SetName) -> Request:
    return Request("jobwarden/tools", {"tools": name}, dict)


class Described:
    """Iterating gives each `Tool`."""

    def __init__(self, fields: Json) -> None:
        self.name: str = fields["name"]
        self.instructions: str = fields["instructions"]
        "How to use the tools together, for a system prompt"
        self._definitions: dict[str, list[Json]] = fields["definitions"]
        self._tools = [Tool(*(tool[name] for name in Tool.__dataclass_fields__)) for tool in fields["tools"]]

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def definitions(self, api: Api) -> list[dict[str, Any]]:
        """The list to send as `tools` in a request to `api`."""
        if api not in self._definitions:
            raise InvalidArgumentError(f"{api!r} is not a model API: use {', '.join(self._definitions)}")
        return copy.deepcopy(self._definitions[api])

    def _call(self, name: str, arguments: object, options: CallOptions) -> Request:
        params = {"name": name, "arguments": arguments, "_meta": {"jobwarden/call": {"tools": self.name, **options}}}
        return Request("tools/call", params, _result, end_started if name == "job_start" else None)


def _result(answer: Json) -> ToolResult:
    return ToolResult(answer["content"][0]["text"], answer["structuredContent"], answer["isError"])
