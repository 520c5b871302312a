"""Say where two texts differ."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rapidfuzz.distance import Levenshtein

from swmd_spark.dedup.normalize import words_of
from swmd_spark.documents.text_columns import COLUMN_BREAK

_MOST_CHANGES = 10
_MOST_WORDS = 12  # of one side of a change
_LONGEST_WORD = 60


def changed_spans(one: Sequence[str], other: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """Align two sequences, and yield each span of one that stands for a different span of the other."""
    start = None
    for step in Levenshtein.opcodes(one, other):
        if step.tag != "equal":
            start = start or (step.src_start, step.dest_start)
        elif start:
            yield slice(start[0], step.src_start), slice(start[1], step.dest_start)
            start = None
    if start:
        yield slice(start[0], len(one)), slice(start[1], len(other))


def describe_differences(earlier: str, later: str, *, in_order: bool = True) -> str:
    """List the changes from one text to another, as in "xr210 → xr215; ∅ → not"."""
    old = words_of(earlier)
    new = words_of(later)
    if in_order:
        changes = [(old[before], new[after]) for before, after in changed_spans(old, new)]
    else:
        changes = [(list(Counter(old) - Counter(new)), list(Counter(new) - Counter(old)))]
    listed = [f"{_spell(before)} → {_spell(after)}" for before, after in changes[:_MOST_CHANGES] if before or after]
    if len(changes) > _MOST_CHANGES:
        listed.append(f"and {len(changes) - _MOST_CHANGES:,} more")
    if not listed and in_order and COLUMN_BREAK in earlier + later:
        return "the same words are in other columns"
    return "; ".join(listed) or "none in the words that could be compared"


def _spell(words: list[str]) -> str:
    shown = [word if len(word) <= _LONGEST_WORD else word[:_LONGEST_WORD] + "…" for word in words[:_MOST_WORDS]]
    return " ".join(shown + ["…"] * (len(words) > _MOST_WORDS)) or "∅"
