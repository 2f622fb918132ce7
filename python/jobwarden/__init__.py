"""Runs commands in the background for AI agents, and leaves nothing behind.

with jobwarden.open() as session:
    result = session.start("pytest -q", wait_ms=60_000)
    print(result.exit_code, result.output)
"""

from ._asyncio import AsyncEvents as AsyncEvents
from ._asyncio import AsyncReader as AsyncReader
from ._asyncio import AsyncSession as AsyncSession
from ._asyncio import AsyncSubprocess as AsyncSubprocess
from ._asyncio import AsyncToolSet as AsyncToolSet
from ._asyncio import AsyncWriter as AsyncWriter
from ._asyncio import open_async as open_async
from ._blocking import Events as Events
from ._blocking import Session as Session
from ._blocking import Subprocess as Subprocess
from ._blocking import ToolSet as ToolSet
from ._blocking import open as open
from ._pipe import Completed as Completed
from ._program import program as program
from ._record import JobRef as JobRef
from ._tools import Api as Api
from ._tools import CallOptions as CallOptions
from ._tools import Tool as Tool
from ._tools import ToolResult as ToolResult
from .errors import *  # noqa: F403
from .types import *  # noqa: F403
