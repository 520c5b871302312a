"""Options from a TOML file."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from swmd_spark.errors import InputError, suggest
from swmd_spark.io.decoding import read_text
from swmd_spark.io.places import LocalPlace
from swmd_spark.options import Option


def _assignments(table: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Flatten a table, in which TOML has split unquoted keys at their dots, to KEY=VALUE."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={str(value).lower() if isinstance(value, bool) else value}"


def read_config(path: str, declared: Sequence[Option]) -> dict[str, Any]:
    """Return the file's values by option name. An option that may repeat takes a list, or a table of KEY = VALUE."""
    try:
        content = tomllib.loads(read_text(LocalPlace(path), "--config"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The settings file {path} is not valid TOML: {error}.") from None
    by_key = {each.key: each for each in declared}
    values: dict[str, Any] = {}
    for key, value in content.items():
        option = by_key.get(key.replace("_", "-"))
        if option is None:
            raise InputError(
                f"{path} has the unknown key {key!r}.{suggest(key, by_key) or ' See --help for the keys.'}"
            )
        if option.name in values:
            raise InputError(f"{path} sets {option.key} twice, once spelled with underscores. Leave one out.")
        values[option.name] = _as_tuple(value) if option.kind is tuple else value
    return values


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, dict):
        return tuple(_assignments(value))
    return tuple(value) if isinstance(value, list) else (value,)
