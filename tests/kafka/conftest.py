import pytest


@pytest.fixture
def named(broker, pipeline):
    """Makes pipelines with names of their own, which key their groups and positions in the shared broker."""

    def make(**blocks):
        settings = {"name": broker.name(), **blocks.pop("settings", {})}
        made = pipeline(pipeline=settings, **blocks)
        made.name = settings["name"]
        return made

    return make
