"""Messages for the user."""

from __future__ import annotations

import os
import traceback

MESSAGE_LIMIT = 1000
FRAME_LIMIT = 12
HOST_FOLDER = os.path.dirname(__file__)


class Refusal(Exception):
    """A fault that the host found itself. Its text is the whole message."""


def explain(error: BaseException) -> str:
    """The exception and its causes, each with the frames of the user's code, innermost first."""
    lines: list[str] = []
    cause: BaseException | None = error
    while cause is not None and len(lines) < 2 * FRAME_LIMIT:
        if isinstance(cause, Refusal):
            lines.append(str(cause))
            break
        summary = "".join(traceback.format_exception_only(type(cause), cause)).strip()[:MESSAGE_LIMIT]
        lines.append(f"caused by {summary}" if lines else summary)
        frames = [frame for frame in reversed(traceback.extract_tb(cause.__traceback__)) if is_users(frame.filename)]
        for frame in frames[:FRAME_LIMIT]:
            source = f": {frame.line[:120]}" if frame.line else ""
            lines.append(f"  at {frame.name} ({frame.filename}:{frame.lineno}){source}")
        cause = cause.__cause__
    return "\n".join(lines)


def is_users(filename: str) -> bool:
    return not (filename.startswith((HOST_FOLDER, "<frozen ")) or filename.endswith("/importlib/__init__.py"))
