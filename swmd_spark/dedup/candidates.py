"""Find the pairs of texts that are worth comparing, in time that grows with the number of texts.

Each text gets keys of two kinds, and texts with an equal key share a bucket.

- MinHash of its set of words, in bands (Broder 1997). Texts that have a share J of their words in common meet with
  probability 1 − (1 − J⁴)¹⁰, whatever the order of the words.
- Its words in order, less every fourth. Texts that differ in one word always meet, however short they are.

A bucket may be huge, so a text is paired only with the first texts in it, and with those that sort next to it.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from swmd_spark.arrays import I64, Mask
from swmd_spark.columns import INT, LONG, Batch, Columns, as_mask
from swmd_spark.dedup.hashing import U64, HashedWords, hashes_of, mixed
from swmd_spark.engine.rows import Rows
from swmd_spark.transport.search import ranks

_BANDS = 10
_BAND_SIZE = 4
_STRIDE = 4
_NEIGHBORS = 2  # in a sorted bucket
_SKETCH_SIZE = 32  # minima, of which the sketch has two bits each
_FEWEST_AGREEING = 19  # of those. Texts that share 2/3 of their words have 24 on average, and unrelated ones 10.
_MOST_PARTNERS = 5  # of a text, among those that have the same numbers and codes in them
_MOST_OTHER_PARTNERS = 2  # among the rest, which can only be for review
_PAIRS_A_BATCH = 5000

_ENTRY_TYPES = {
    "key": LONG,
    "number": LONG,
    "digits": INT,  # a hash of the words that have a digit
    "minimum": INT,  # one more MinHash, which brings like texts together in a bucket
    "sketch": LONG,
    "is_band": pa.bool_(),
    "is_passive": pa.bool_(),
}
_VOTE_TYPES = {"number": LONG, "other": LONG, "same_digits": pa.bool_()}
PAIR_TYPES = {"number": LONG, "other": LONG}


def candidate_pairs(texts: Rows, parts: int, *, only_against: bool) -> Rows:
    """Pair each `number` of the input with a few lower ones. Those of the other set are negative.

    Texts have `words` joined by spaces, a `group` that they stay in, and `is_passive`: two that are do not meet.
    """

    def in_buckets(_: int, entries: Batch) -> Iterator[Columns]:
        yield from _pairs_in_buckets(entries, only_against)

    votes = texts.map(_entries, _ENTRY_TYPES).group("key", parts, in_buckets, _VOTE_TYPES)
    return votes.group("number", parts, _best_partners, PAIR_TYPES)


def _entries(batch: Batch) -> Iterator[Columns]:
    hashed = HashedWords.of(batch["words"])
    groups = pc.dictionary_encode(batch["group"])
    group_hashes = hashes_of(groups.dictionary)[np.asarray(groups.indices)]
    minima = _minima(hashed)
    has_digit = as_mask(pc.match_substring_regex(hashed.vocabulary, r"\pN"))
    sketch = np.zeros(len(batch), np.uint64)
    for row in minima[:_SKETCH_SIZE]:
        sketch = sketch << 2 | row & 3
    shared = {
        "number": batch["number"],
        "digits": hashed.sums((hashed.hashes * has_digit)[hashed.codes]).astype(np.int32),
        "sketch": sketch.view(np.int64),
        "is_passive": batch["is_passive"],
    }
    for at, keys in enumerate([*_band_keys(minima), *_stride_keys(hashed)]):
        yield shared | {
            "key": (mixed(mixed(keys + at) + group_hashes) >> 1).view(np.int64),
            "minimum": minima[(at + 1) * _BAND_SIZE % len(minima)].astype(np.int32),
            "is_band": np.full(len(batch), at < _BANDS),
        }


def _minima(hashed: HashedWords) -> U64:
    """Return each text's least word under each of some hash functions (functions × texts)."""
    minima = np.empty((_BANDS * _BAND_SIZE, len(hashed.starts) - 1), np.uint64)
    for at in range(len(minima)):
        values = mixed(hashed.hashes + at).astype(np.uint32)
        minima[at] = np.minimum.reduceat(values.take(hashed.codes), hashed.starts[:-1])
    return minima


def _band_keys(minima: U64) -> Iterator[U64]:
    for band in np.split(minima, _BANDS):
        keys = np.zeros(minima.shape[1], np.uint64)
        for row in band:
            keys = mixed(keys + row)
        yield keys


def _stride_keys(hashed: HashedWords) -> Iterator[U64]:
    lengths = np.diff(hashed.starts)
    places = (np.arange(len(hashed.codes)) - np.repeat(hashed.starts[:-1], lengths)).astype(np.uint64)
    placed = mixed(hashed.hashes[hashed.codes] + places)
    phases = places % _STRIDE
    for phase in range(_STRIDE):
        # A text of one word keeps it, or all such texts would meet.
        left_out = (phases == phase) & np.repeat(lengths > 1, lengths)
        yield hashed.sums(placed * ~left_out) + lengths.astype(np.uint64)


def _pairs_in_buckets(batch: Batch, only_against: bool) -> Iterator[Columns]:
    """Yield a pair once for each way in which its texts meet."""
    batch = batch.filter(_are_repeated(np.asarray(batch["key"])))
    entries = {name: np.asarray(batch[name]) for name in _ENTRY_TYPES}
    numbers = entries["number"]
    for one, other in _meetings(entries):
        later = np.maximum(numbers[one], numbers[other])
        earlier = np.minimum(numbers[one], numbers[other])
        wanted = (later > earlier) & (later >= 0) & ~(entries["is_passive"][one] & entries["is_passive"][other])
        wanted &= ~entries["is_band"][one] | _sketches_agree(entries["sketch"][one], entries["sketch"][other])
        if only_against:
            wanted &= earlier < 0
        same_digits = entries["digits"][one] == entries["digits"][other]
        yield {"number": later[wanted], "other": earlier[wanted], "same_digits": same_digits[wanted]}


def _are_repeated(keys: I64) -> Mask:
    order = np.argsort(keys)
    equal = np.diff(keys[order]) == 0
    repeated = np.empty(len(keys), bool)
    repeated[order] = np.append(equal, False) | np.append(False, equal)
    return repeated


def _meetings(entries: dict[str, np.ndarray]) -> Iterator[tuple[I64, I64]]:
    """Pair each entry with the first of its bucket, of two ever finer parts of it, and with its neighbours."""
    columns = [entries["key"], entries["digits"], entries["minimum"]]
    order = np.lexsort([entries["number"], *reversed(columns)])
    if not len(order):
        return
    numbers = entries["number"][order]
    starts_run = np.arange(len(order)) == 0
    for column in columns:
        starts_run[1:] |= column[order[1:]] != column[order[:-1]]
        runs = np.cumsum(starts_run) - 1
        is_first = numbers == np.minimum.reduceat(numbers, np.flatnonzero(starts_run))[runs]
        places = np.flatnonzero(is_first)
        firsts = places[np.unique(runs[places], return_index=True)[1]]
        yield order[~is_first], order[firsts[runs[~is_first]]]
    keys = entries["key"][order]
    for step in range(1, _NEIGHBORS + 1):
        in_bucket = keys[step:] == keys[:-step]
        yield order[step:][in_bucket], order[:-step][in_bucket]


def _sketches_agree(one: I64, other: I64) -> Mask:
    bits = (one ^ other).view(np.uint64)
    differing = np.bitwise_count((bits | bits >> 1) & np.uint64(0x5555555555555555))
    return differing <= _SKETCH_SIZE - _FEWEST_AGREEING


def _best_partners(_: int, batch: Batch) -> Iterator[Columns]:
    """Keep, for each text, the partners that it met most often."""
    numbers, others, same_digits = (np.asarray(batch[name]) for name in _VOTE_TYPES)
    order = np.lexsort((~same_digits, others, numbers))
    is_new = np.append(True, (np.diff(numbers[order]) != 0) | (np.diff(others[order]) != 0))
    votes = np.diff(np.flatnonzero(is_new), append=len(order))
    pairs = order[is_new]
    pairs = pairs[np.lexsort((others[pairs], -votes, numbers[pairs]))]
    for is_same, most in ((True, _MOST_PARTNERS), (False, _MOST_OTHER_PARTNERS)):
        some = pairs[same_digits[pairs] == is_same]
        best = some[ranks(numbers[some]) < most]
        for start in range(0, len(best), _PAIRS_A_BATCH):
            chosen = best[start : start + _PAIRS_A_BATCH]
            yield {"number": numbers[chosen], "other": others[chosen]}
