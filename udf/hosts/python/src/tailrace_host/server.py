"""Answers the daemon's requests until it closes the pipe."""

from __future__ import annotations

import enum
import inspect
import mmap
import os
import sys
import zlib
from typing import Any

from tailrace_host.aggregates import Aggregate
from tailrace_host.errors import Refusal, explain
from tailrace_host.functions import Function
from tailrace_host.loader import ASYNC, Definition, Entry, FunctionKind, NotFound
from tailrace_host.sources import SOURCES
from tailrace_host.wire import U32, Reader, Writer

REQUESTS, REPLIES, PROGRESS, LIFELINE = 3, 4, 5, 6
DONE, FAILED, NOT_FOUND = 0, 1, 2
VARIES, DETERMINISTIC, UNDECLARED = 0, 1, 2
FRAME_LIMIT = 1 << 30


class Request(enum.IntEnum):
    DESCRIBE = 1
    OPEN = 3
    CALL = 4
    EXPAND = 5
    FOLD = 6
    CLOSE = 7


def describe(definition: Definition, out: Writer) -> None:
    subject = definition.subject
    deterministic = getattr(subject, "deterministic", False if definition.kind in ASYNC else None)
    out.append(definition.kind)
    out.append(UNDECLARED if deterministic is None else DETERMINISTIC if deterministic else VARIES)
    out.append(any(map(definition.takes_null, definition.parameters)))
    out.append(hasattr(subject, "retract"))
    out.append(hasattr(subject, "merge"))
    out.append(False)  # keeps entries
    out.u32(zlib.crc32(str(getattr(subject, "state_version", 0)).encode()))
    out.string(SOURCES.digest(definition.entry.classpath, definition.entry.code))
    out.string(inspect.cleandoc(definition.target.__doc__ or "").partition("\n")[0])
    out.strings(definition.signatures())


class Server:
    def __init__(self) -> None:
        self.progress = memoryview(mmap.mmap(PROGRESS, 8)).cast("i")
        self.functions: dict[int, Any] = {}

    def open(self, reader: Reader) -> Function:
        definition = Definition(Entry(reader))
        parameters = [reader.type() for _ in range(reader.u32())]
        runner = Function
        if definition.kind in ASYNC:
            # Importing asyncio takes longer than all the rest of a worker's start.
            from tailrace_host.lookups import Lookup

            runner = Lookup
        elif definition.kind in (FunctionKind.AGGREGATE, FunctionKind.TABLE_AGGREGATE):
            runner = Aggregate
        function = runner(definition, parameters, reader.type(), self.progress)
        function.open()
        return function

    def perform(self, request: Request, reader: Reader, out: Writer) -> None:
        if request == Request.DESCRIBE:
            describe(Definition(Entry(reader)), out)
            return
        number = reader.u32()
        if request == Request.OPEN:
            self.functions[number] = self.open(reader)
        elif request == Request.CALL:
            self.functions[number].call(reader, out)
        elif request == Request.EXPAND:
            self.functions[number].expand(reader, out)
        elif request == Request.FOLD:
            self.functions[number].fold(reader, out)
        else:
            self.functions.pop(number).close()

    def answer(self, reader: Reader) -> Writer:
        request = Request(reader.byte())
        out = Writer([DONE])
        try:
            self.perform(request, reader, out)
            if len(out) > FRAME_LIMIT:
                raise Refusal("the results of one batch take more than 1 GiB")
        except BaseException as error:
            if isinstance(error, NotFound) and request == Request.DESCRIBE:
                out = Writer([NOT_FOUND])
                out.strings(error.existing)
            else:
                out = Writer([FAILED])
                out.string(explain(error))
        return out


def serve(paths: list[str]) -> None:
    SOURCES.install([os.path.abspath(path) for path in paths])
    del sys.argv[1:]
    for descriptor in (REQUESTS, REPLIES, PROGRESS, LIFELINE):
        os.set_inheritable(descriptor, False)
    server, worker = Server(), os.getpid()
    with open(REQUESTS, "rb") as requests, open(REPLIES, "wb", 1 << 16) as replies:
        while header := requests.read(U32.size):
            reply = server.answer(Reader(requests.read(U32.unpack(header)[0])))
            if os.getpid() != worker:
                os._exit(0)  # a function's forked child, whose reply would be taken for the next batch's
            replies.write(U32.pack(len(reply)))
            replies.write(reply)
            replies.flush()
