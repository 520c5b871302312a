"""Declare an option once, as a dataclass field. Flags, TOML keys, checks and the reference page derive from it."""

import dataclasses
import math
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import MISSING, dataclass
from typing import Any, Self, TypeVar

from swmd_spark.errors import InputError

S = TypeVar("S", bound="Settings")
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", tuple: "a list of texts"}
_spellings: ContextVar[Mapping[str, str]] = ContextVar("spellings", default=types.MappingProxyType({}))


def option_name(name: str) -> str:
    """Spell an option for a message, as the calling interface does: `--id-column`, `idCol` or `ids`."""
    return _spellings.get().get(name) or f"--{name.replace('_', '-')}"


def option_names(first: str, *others: str) -> str:
    """Join some options with "and". A caller in Python is not told of those `others` that only commands have."""
    spellings = _spellings.get()
    offered = [name for name in others if not spellings or name in spellings]
    return " and ".join(map(option_name, [first, *offered]))


@contextmanager
def spelled_as(names: Mapping[str, str]) -> Iterator[None]:
    """Within the block, `option_name` gives these spellings, by option, in place of flags."""
    token = _spellings.set(names)
    try:
        yield
    finally:
        _spellings.reset(token)


def current_spellings() -> dict[str, str]:
    """Return the spellings in force, which another thread or process does not inherit."""
    return dict(_spellings.get())


def adopt_spellings(names: Mapping[str, str]) -> None:
    """Spell options in this worker as its caller does."""
    _spellings.set(names)


@dataclass(frozen=True, kw_only=True)
class Option:
    """One option of a settings class. `kind` is bool, int, float, str or tuple (of texts; the flag may repeat)."""

    name: str
    kind: type
    default: Any
    help: str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    accumulates: bool = True  # whether a repeating flag adds to the values of a settings file, or replaces them

    @property
    def key(self) -> str:
        """The option's name in a TOML file."""
        return self.name.replace("_", "-")

    @property
    def flag(self) -> str:
        return f"--{self.key}"

    @property
    def required(self) -> bool:
        return self.default is MISSING

    def check(self, value: Any) -> Any:
        """Return the value, having checked its type and range. A tuple may be given as a list, or as its one text."""
        if value is None and self.default is None:
            return None
        if self.kind is tuple and isinstance(value, str | list):
            value = (value,) if isinstance(value, str) else tuple(value)
        if wanted := self._unmet(value):
            raise InputError(f"{option_name(self.name)} must be {wanted}, not {value!r}.")
        return value

    def _unmet(self, value: Any) -> str | None:
        accepted = (int, float) if self.kind is float else self.kind
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            return _KIND_NAMES[self.kind]
        if self.choices and value not in self.choices:
            return "one of " + ", ".join(self.choices)
        if isinstance(value, str) and not value:
            return "text that is not empty"
        return self._out_of_range(value) if isinstance(value, int | float) else None

    def _out_of_range(self, value: float) -> str | None:
        if not math.isfinite(value):
            return "a finite number"
        if self.at_least is not None and value < self.at_least:
            return f"at least {self.at_least}"
        if self.above is not None and value <= self.above:
            return f"above {self.above}"
        if self.at_most is not None and value > self.at_most:
            return f"at most {self.at_most}"
        return None


def option(help: str, *, default: Any = MISSING, **details: Any) -> Any:
    """Declare a field of a settings class. `details` are the optional fields of `Option`."""
    return dataclasses.field(default=default, metadata={"help": help, **details})


def options_of(settings: type) -> tuple[Option, ...]:
    """List a settings class's options: its own first, then those of its bases in the order that it names them."""
    fields = {field.name: field for field in dataclasses.fields(settings)}
    names = dict.fromkeys(name for cls in settings.__mro__ for name in getattr(cls, "__annotations__", {}))
    return tuple(
        Option(name=name, kind=_kind(fields[name].type), default=fields[name].default, **fields[name].metadata)
        for name in names
    )


def _kind(hint: Any) -> type:
    if isinstance(hint, types.UnionType):
        hint = typing.get_args(hint)[0]
    return typing.get_origin(hint) or hint


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A checked group of options. A command's options inherit from each group that it takes."""

    def __post_init__(self) -> None:
        for declared in options_of(type(self)):
            object.__setattr__(self, declared.name, declared.check(getattr(self, declared.name)))  # it is frozen

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Take this group's options from among `values`. Those that it lacks keep their defaults."""
        return cls(**{each.name: values[each.name] for each in options_of(cls) if each.name in values})

    def only(self, group: type[S]) -> S:
        """Return just the options that `group` declares."""
        return group.of(vars(self))
