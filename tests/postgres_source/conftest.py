import pytest


@pytest.fixture
def copy(source, sink, pipeline):
    """Makes a pipeline from `source` to `sink`. Keyword arguments are blocks; `keys` go into the source's."""

    def make(keys=None, **blocks):
        made = pipeline(source=source.as_source(**(keys or {})), sink=sink.as_sink(), pipeline={"name": "test"})
        return made.edit(**blocks)

    return make


@pytest.fixture
def log(source, pipeline):
    """The same into the file `out.jsonl`."""

    def make(keys=None, **blocks):
        return pipeline(source=source.as_source(**(keys or {})), sink={"type": "file", "path": "out.jsonl"}, **blocks)

    return make
