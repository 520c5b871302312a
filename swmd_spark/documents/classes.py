"""Match labels to classes, and check the classes of a training set."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from swmd_spark.errors import InputError
from swmd_spark.options import option_name, option_names
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_CLASSES

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)


def meaning(label: Any) -> str | Decimal:
    """Return what the spellings of one label have in common: `1`, `1.0` and `true`; or a text, however it is padded."""
    text = unicodedata.normalize("NFC", label.decode(errors="replace") if isinstance(label, bytes) else str(label))
    text = {"true": "1", "false": "0"}.get(text.strip().lower(), text.strip())
    return Decimal(text) if _NUMBER.fullmatch(text) else text


def as_class(label: Any, classes: Sequence[Any]) -> Any:
    """Return the class that a label is, or else the only one that it means, or else the label. A list gives a list."""
    if isinstance(label, list):
        return [as_class(each, classes) for each in label]
    if label is None or (type(label) is type(classes[0]) and label in classes):
        return label
    wanted = meaning(label)
    alike = [known for known in classes if meaning(known) == wanted]
    if len(alike) == 1:
        return alike[0]
    return next((known for known in alike if str(known) == str(label)), label)


def check_classes(rows: Mapping[Any, int], progress: Progress, input_name: str = "input", total: int = 0) -> None:
    """Refuse classes, given with their numbers of rows, that no classifier can learn from.

    One class is enough if some of the `total` rows lack it, as multilabel rows may.
    """
    source = option_name(input_name)
    label_column = option_name("label_column")
    is_one_tag = len(rows) == 1 and sum(rows.values()) < total
    if len(rows) < 2 and not is_one_tag:
        to_check = option_names("label_column", "where" if input_name == "input" else f"{input_name}_where")
        found = f"only the class {next(iter(rows))!r}" if rows else "no usable row with a label"
        raise InputError(f"Training needs at least two classes, and {source} has {found}. Check {to_check}.")
    if len(rows) > MOST_CLASSES:
        raise InputError(f"{source} has more than {MOST_CLASSES} classes. Check that {label_column} names the labels.")
    if all(map(_is_number, rows)) and (fractions := [label for label in rows if float(label) % 1 > 0]):
        progress.warn(
            f"The labels look like measurements, such as {fractions[0]!r}, and each of the {len(rows):,} values is "
            "taken as a class of its own. If they are, put them into a few bands first."
        )
    if alike := _spelt_twice(rows):
        progress.warn(
            f"The labels {alike[0]!r} and {alike[1]!r} are taken as two classes. If they are one, spell them alike."
        )
    if lone := [label for label, count in rows.items() if count == 1]:
        progress.warn(
            f"Little can be learned about the classes that have only one training document ({len(lone):,} in all): "
            f"{', '.join(map(repr, lone[:10]))}."
        )


def refuse_continuous(labels: Iterable[Any]) -> None:
    """Refuse the target of a regression, as the classifiers of scikit-learn and Spark ML do."""
    for label in labels:
        if isinstance(label, float) and not label.is_integer():
            raise InputError(
                f"Unknown label type: continuous. A classifier needs classes, and {label!r} is a measurement. Put the "
                "values into a few bands, or convert them to text if each is a class."
            )


def _spelt_twice(labels: Iterable[Any]) -> tuple[Any, Any] | None:
    """Return two labels that differ only as `1` and `1.0` do, or in letter case, spaces or a full stop."""
    seen: dict[Any, Any] = {}
    for label in labels:
        key = meaning(label)
        if isinstance(key, str):
            key = unicodedata.normalize("NFKC", key).casefold().removesuffix(".")
        if seen.setdefault(key, label) is not label:
            return seen[key], label
    return None


def _is_number(label: Any) -> bool:
    try:
        float(label)
    except (TypeError, ValueError):
        return False
    return True
