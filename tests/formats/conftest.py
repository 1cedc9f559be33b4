import pytest

from formats.events import append


@pytest.fixture
def reading(pipeline):
    """A pipeline from a file of these lines to stdout. `source` and `sink` add keys to those blocks."""

    def make(*lines, source=None, sink=None, **blocks):
        source = {"type": "file", "path": "in.jsonl", **(source or {})}
        return append(pipeline(source=source, sink={"type": "stdout", **(sink or {})}, **blocks), *lines)

    return make
