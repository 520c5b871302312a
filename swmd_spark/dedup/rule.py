"""The rule of copies: two texts are the same if every difference between them is harmless."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from swmd_spark.dedup.boilerplate import Body, Boilerplate
from swmd_spark.dedup.courtesy import without_courtesy
from swmd_spark.dedup.normalize import Text
from swmd_spark.dedup.typos import differ_by_typos

EQUAL = "equal"
SPELLING = "spelling"
COURTESY = "courtesy"
SENTENCE_ORDER = "sentence_order"

_CLOSE_SHARE = 1 / 3  # of the words, in which close texts may differ
_SHORT_SENTENCE = 3  # words

Sentence = tuple[str, ...]


class Comparison(NamedTuple):
    reason: str | None  # why the texts are copies, if they are
    distance: float  # the share of the longer text's words that the other lacks
    is_close: bool


class Rule(NamedTuple):
    """The rule, with what it has learned from the input."""

    boilerplate: Boilerplate
    uses: Mapping[str, int]  # of the frequent words

    def compare(self, one: Text, other: Text) -> Comparison:
        if one.words == other.words:
            return Comparison(EQUAL, 0.0, True)
        messages = (without_courtesy(one), without_courtesy(other))
        left, right = map(self.boilerplate.body, messages)
        views = [(one, other), messages]
        if _blocks_agree(left, right):
            views.append((left.text, right.text))
        if reason := self._reason(views):
            return Comparison(reason, compare_words(one.words, other.words).distance, True)
        result = compare_words(left.text.words, right.text.words)
        if not result.is_close and bool(left.header or left.footer) != bool(right.header or right.footer):
            return compare_words(messages[0].words, messages[1].words)  # the difference may be inside the block
        return result

    def _reason(self, views: list[tuple[Text, Text]]) -> str | None:
        """Take two texts whole, and then with more and more taken off their ends."""
        views = [view for at, view in enumerate(views) if view not in views[:at]]
        if any(one.words == other.words for one, other in views):
            return COURTESY
        if any(differ_by_typos(one, other, self.uses) for one, other in views):
            return SPELLING
        if any(_differ_by_sentence_order(one, other) for one, other in views):
            return SENTENCE_ORDER
        return None


def compare_words(one: list[str], other: list[str]) -> Comparison:
    """Compare the words of texts that are not copies, in any order."""
    longest = max(len(one), len(other))
    shared = (Counter(one) & Counter(other)).total()
    differing = longest - shared
    return Comparison(None, differing / longest, shared > 0 and differing <= max(1, _CLOSE_SHARE * longest))


def _blocks_agree(one: Body, other: Body) -> bool:
    """A block may be added, but not exchanged: one may say "shipped", and the other "cancelled"."""
    pairs = ((one.header, other.header), (one.footer, other.footer))
    return all(left == right or not left or not right for left, right in pairs)


def _differ_by_sentence_order(one: Text, other: Text) -> bool:
    if len(one.words) != len(other.words) or sorted(one.words) != sorted(other.words):
        return False
    left = one.sentences()
    right = other.sentences()
    left, right = _split_off(right[-1], left), _split_off(left[-1], right)
    return sorted(left) == sorted(right) and not _is_refilled_form(left, right)


def _split_off(last: Sentence, sentences: list[Sentence]) -> list[Sentence]:
    """A text's last sentence may have no full stop. Once moved, it runs on into the next, and is split off here."""
    if last not in sentences:
        for at, sentence in enumerate(sentences):
            if sentence[: len(last)] == last:
                return [*sentences[:at], last, sentence[len(last) :], *sentences[at + 1 :]]
    return sentences


def _is_refilled_form(one: list[Sentence], other: list[Sentence]) -> bool:
    """Tell whether short sentences keep their places, as answers, initials and the numbers of steps do.

    "Paid? Yes. Shipped? No." is not "Paid? No. Shipped? Yes."
    """
    left, right = ([len(sentence) <= _SHORT_SENTENCE for sentence in side] for side in (one, other))
    return left == right and sum(left) >= 2
