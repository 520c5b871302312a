"""The table that describes the classes, and how its labels meet those of the training rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, Self

import pyarrow as pa

from swmd_spark.columns import TEXT, as_array
from swmd_spark.documents.class_names import class_texts
from swmd_spark.documents.classes import meaning
from swmd_spark.documents.column_finder import ColumnFinder, cells_as_text
from swmd_spark.documents.reading import open_table
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import PROBLEM
from swmd_spark.errors import InputError, suggest
from swmd_spark.options import option_name
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_CLASSES

_MOST_ROWS = 10 * MOST_CLASSES
_LABELS_SHOWN = 10


class DescribedClasses(NamedTuple):
    """All the classes of a model, in order."""

    labels: pa.Array
    texts: list[list[str]]  # of each class; a number or a code has none, unless it is described
    new: list[int]  # the places of those that no training row has


@dataclass(frozen=True)
class ClassTable:
    descriptions: Mapping[Any, Sequence[str]]  # a label may have none, or several

    @classmethod
    def of(cls, rows: Iterable[tuple[Any, str | None]]) -> Self:
        """Take labels and descriptions. Neither their order nor repeats matter."""
        source = option_name("classes")
        descriptions = defaultdict[Any, set[str]](set)
        for label, description in rows:
            text = " ".join((description or "").split())
            described = {text} if any(map(str.isalnum, text)) else set()
            name = label.strip() if isinstance(label, str) else label
            if name not in (None, ""):
                descriptions[name] |= described
            elif described:
                raise InputError(f"{source} has no label for the description {text[:60]!r}. Fill it in.")
        if not descriptions:
            raise InputError(f"{source} has no row with a label. Give it a label and a description for each class.")
        if len(descriptions) > MOST_CLASSES:
            raise InputError(f"{source} has more than {MOST_CLASSES:,} classes, which is the limit.")
        return cls({label: sorted(descriptions[label]) for label in sorted(descriptions, key=str)})

    @classmethod
    def read(cls, engine: Engine, location: str, label_column: str | None = None) -> Self:
        """The labels are in `label`, or in a column named as the input's is. A table may have only labels."""
        source = option_name("classes")
        names = ["label", *filter(None, [label_column])]
        table = open_table(engine, "classes", location, [name.lower() for name in (*names, "description")])
        finder = ColumnFinder(table, "classes")
        remedy = "It needs the columns label and description."
        columns = {"label": finder.single(next(filter(finder.has, names), "label"), remedy)}
        if table.types.keys() - {PROBLEM, columns["label"]}:
            columns["description"] = finder.single("description", remedy)
        rows = finder.rows(columns, spread=False).first(_MOST_ROWS + 1, list(columns))
        if len(rows) > _MOST_ROWS:
            raise InputError(f"{source} has more than {_MOST_ROWS:,} rows. Give examples as {option_name('input')}.")
        if problems := rows["problem"].drop_null().to_pylist():
            raise InputError(f"{source} has a row that cannot be read ({min(problems)}). Mend it.")
        texts = rows["description"] if "description" in columns else pa.nulls(len(rows), TEXT)
        descriptions = cells_as_text(as_array(texts, texts.type))
        return cls.of(zip(rows["label"].to_pylist(), descriptions.to_pylist(), strict=True))

    def beside(self, labelled: pa.Array, progress: Progress) -> DescribedClasses:
        """Join the classes that training rows have. Their spelling and their type win."""
        known = labelled.to_pylist()
        descriptions = self._by_class(known)
        has_rows = set(known)
        new = [label for label in descriptions if label not in has_rows]
        new_labels = _in_type(new, labelled.type) if known else _in_one_type(new)
        descriptions |= dict(zip(new_labels.to_pylist(), map(descriptions.get, new), strict=True))
        labels = pa.concat_arrays([labelled.cast(new_labels.type), new_labels]).sort()
        texts = [class_texts(label, descriptions.get(label) or ()) for label in labels.to_pylist()]
        places = [at for at, label in enumerate(labels.to_pylist()) if label not in has_rows]

        source = option_name("classes")
        if wordless := [labels[at].as_py() for at in places if not texts[at]]:
            raise InputError(
                f"Nothing says what the classes {listing(wordless)} of {source} are: they have no description, no "
                "labelled row and no name in words. Describe them, or leave them out."
            )
        if missing := [label for label in known if label not in descriptions]:
            hint = max((suggest(str(label), map(str, new)) for label in missing[:_LABELS_SHOWN]), key=len)
            progress.warn(f"{source} lacks the labels {listing(missing)} of {option_name('input')}.{hint}")
        return DescribedClasses(labels, texts, places)

    def _by_class(self, known: Sequence[Any]) -> dict[Any, list[str]]:
        """Take `Card not working` for `card_not_working`, and `1` for 1, unless two known classes differ only so."""
        alike = defaultdict(list)
        for label in known:
            alike[_key(label)].append(label)
        descriptions = defaultdict[Any, list[str]](list)
        for label, own in self.descriptions.items():
            matches = alike[_key(label)]
            if not matches:
                matches.append(label)
            exact = [each for each in matches if str(each).strip() == str(label)]
            if len(matches) > 1 and not exact:
                raise InputError(
                    f"The label {label!r} of {option_name('classes')} could be any of {listing(matches)}. Spell it as "
                    f"{option_name('input')} does."
                )
            descriptions[(exact or matches)[0]] += own
        return dict(descriptions)


def listing(labels: Sequence[Any]) -> str:
    more = f" and {len(labels) - _LABELS_SHOWN:,} more" if len(labels) > _LABELS_SHOWN else ""
    return ", ".join(map(repr, labels[:_LABELS_SHOWN])) + more


def _key(label: Any) -> str | Decimal:
    """Symbols count, since `C`, `C#` and `C++` are three classes."""
    key = meaning(label)
    return "".join(key.casefold().replace("_", " ").replace("-", " ").split()) if isinstance(key, str) else key


def _in_one_type(labels: list[Any]) -> pa.Array:
    try:
        return pa.array(labels)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        raise InputError(f"The labels of {option_name('classes')} must be of one type: {listing(labels)}.") from None


def _in_type(labels: list[Any], kind: pa.DataType) -> pa.Array:
    try:
        return pa.array(map(str, labels), TEXT).cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(
            f"The labels of {option_name('input')} are of the type {kind}, and {option_name('classes')} has "
            f"{listing(labels)}. Use the same labels in both, and put a class's name in its description."
        ) from None
