"""Annotations as the signatures of <tailrace/udf.h>, such as "(MAP<K, V> tags) -> ARRAY<K>"."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import types
import typing
from collections import abc
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from tailrace_host.errors import Refusal

SIGNATURE_LIMIT = 256
DEPTH_LIMIT = 32
NONE = type(None)
UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
PLAIN_TYPES = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    Decimal: "DECIMAL",
    str: "STRING",
    bytes: "BYTES",
    date: "DATE",
    time: "TIME",
    timedelta: "INTERVAL_SECONDS",
}
ARRAYS = (list, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable)
MAPS = (dict, abc.Mapping)
STREAMS = (list, abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


class Parameter(NamedTuple):
    name: str
    annotation: Any
    optional: bool  # it has a default
    repeated: bool


class Unsettled(Exception):
    """An annotation leaves its type open."""


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, bar None."""
    members = typing.get_args(annotation) if typing.get_origin(annotation) in UNIONS else [annotation]
    return [member for member in members if member is not NONE]


def bare(annotation: Any) -> Any:
    """Without Annotated and `| None`. A choice between types is Any."""
    if typing.get_origin(annotation) is Annotated:
        return bare(typing.get_args(annotation)[0])
    members = alternatives(annotation)
    if len(members) != 1:
        return Any
    return annotation if members[0] is annotation else bare(members[0])


def admits_none(annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return admits_none(arguments[0])
    return origin in UNIONS and NONE in arguments


def record_fields(annotation: Any) -> dict[str, Any]:
    """The fields of a dataclass, NamedTuple or TypedDict; else nothing."""
    if typing.get_origin(annotation) or not isinstance(annotation, type):
        return {}
    if dataclasses.is_dataclass(annotation):
        hints = typing.get_type_hints(annotation, include_extras=True)
        return {field.name: hints[field.name] for field in dataclasses.fields(annotation)}
    return typing.get_type_hints(annotation, include_extras=True) if issubclass(annotation, (tuple, dict)) else {}


def hints_of(function: Any) -> dict[str, Any]:
    while isinstance(function, functools.partial):
        function = function.func
    try:
        return typing.get_type_hints(function, include_extras=True) if hasattr(function, "__annotations__") else {}
    except (NameError, TypeError) as error:
        raise Refusal(f"an annotation cannot be resolved: {error}") from None


def parameters_of(function: Any, skip: int = 0) -> list[Parameter]:
    hints = hints_of(function)
    try:
        declared = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:
        return [Parameter("arguments", Any, False, True)]  # written in C
    parameters = []
    for each in declared:
        optional = each.default is not each.empty
        if each.kind == each.KEYWORD_ONLY and not optional:
            raise Refusal(f"its parameter {each.name} is keyword-only and has no default, so SQL cannot pass it")
        if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            repeated = each.kind == each.VAR_POSITIONAL
            parameters.append(Parameter(each.name, hints.get(each.name, Any), optional, repeated))
    return parameters


class Speller:
    """Spells the types of one signature. `moment` is what a datetime stands for in it."""

    def __init__(self, moment: str) -> None:
        self.moment = moment
        self.variables: dict[Any, str] = {}
        self.in_result = False

    def open_type(self, pattern: str) -> str:
        if self.in_result:
            raise Unsettled
        return pattern

    def spell(self, annotation: Any, depth: int = 0) -> str:
        if depth > DEPTH_LIMIT:
            raise Refusal(f"an annotation nests more than {DEPTH_LIMIT} deep")
        origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
        if origin is Annotated:
            named = [note for note in arguments[1:] if isinstance(note, str)]
            return named[0] if named else self.spell(arguments[0], depth)
        if origin in UNIONS:
            members = alternatives(annotation)
            return self.spell(members[0], depth) if len(members) == 1 else self.open_type("ANY")
        if origin in (Any, object):
            return self.open_type("ANY")
        if isinstance(origin, typing.TypeVar):
            return self.variable(origin)
        if origin is typing.Literal:
            return self.spell(type(arguments[0]), depth)
        if hasattr(origin, "__supertype__"):
            return self.spell(origin.__supertype__, depth)
        if origin is datetime:
            return self.moment
        if origin in PLAIN_TYPES:
            return PLAIN_TYPES[origin]
        return self.nested(annotation, origin, arguments, depth + 1)

    def variable(self, variable: Any) -> str:
        if variable not in self.variables:
            free = [letter for letter in "TUVWXYZABCDEFGHIJKLMNOPQRS" if letter not in self.variables.values()]
            self.variables[variable] = self.open_type(variable.__name__ if variable.__name__ in free else free[0])
        return self.variables[variable]

    def nested(self, annotation: Any, origin: Any, arguments: tuple[Any, ...], depth: int) -> str:
        if origin in ARRAYS or (origin is tuple and arguments[1:] == (...,)):
            return f"ARRAY<{self.spell(arguments[0], depth)}>" if arguments else self.open_type("ARRAY")
        if origin in MAPS:
            inner = ", ".join(self.spell(argument, depth) for argument in arguments)
            return f"MAP<{inner}>" if inner else self.open_type("MAP")
        fields = {f"f{i}": each for i, each in enumerate(arguments)} if origin is tuple else record_fields(annotation)
        if fields:
            return "ROW<" + ", ".join(f"`{name}` {self.spell(each, depth)}" for name, each in fields.items()) + ">"
        if origin is tuple or self.in_result:
            return self.open_type("ROW")
        name = getattr(annotation, "__name__", annotation)
        raise Refusal(f'its annotation {name} has no SQL type; name one, as in Annotated[str, "STRING"]')

    def result(self, annotation: Any, emits: bool) -> str:
        self.in_result = True
        if emits:
            if typing.get_origin(bare(annotation)) not in STREAMS or not typing.get_args(bare(annotation)):
                return ""
            annotation = typing.get_args(bare(annotation))[0]
        try:
            text = self.spell(annotation)
        except Unsettled:
            return ""
        return f" -> ROW<`value` {text}>" if emits and not text.upper().startswith("ROW") else f" -> {text}"


def signatures(parameters: list[Parameter], result: Any, emits: bool) -> list[str]:
    """One for each number of arguments, member of a union and meaning of datetime."""
    found: dict[str, str] = {}
    fixed = [each for each in parameters if not each.repeated]
    required = sum(not each.optional for each in fixed)
    for used in [*(fixed[:count] for count in range(required, len(fixed))), parameters]:
        choices = [[each.annotation] if each.repeated else alternatives(each.annotation) or [Any] for each in used]
        for *chosen, moment in itertools.product(*choices, ["TIMESTAMP", "TIMESTAMP_LTZ"]):
            speller = Speller(moment)
            texts = [
                speller.spell(annotation) + (f" {each.name}" if each.name.isascii() else "") + "..." * each.repeated
                for annotation, each in zip(chosen, used)
            ]
            found.setdefault(f"({', '.join(texts)})", speller.result(result, emits))
            if len(found) > SIGNATURE_LIMIT:
                raise Refusal(f"its unions make more than {SIGNATURE_LIMIT} overloads; use Any for some")
    return [arguments + returned for arguments, returned in found.items()]
