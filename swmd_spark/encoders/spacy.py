"""The vectors of a spaCy model, read from its folder without spaCy."""

import json
import struct
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgpack
import numpy as np

from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.text.vector_source import Found, Matcher, VectorSource, hash_files

# spaCy keys its built-in symbols by number, not by hash. These are the ones in lower case, numbered from 398.
_SYMBOL_NAMES = """
    acomp advcl advmod agent amod appos attr aux auxpass cc ccomp complm conj cop csubj csubjpass dep det dobj expl hmod
    hyph infmod intj iobj mark meta neg nmod nn npadvmod nsubj nsubjpass num number oprd obj obl parataxis partmod pcomp
    pobj poss possessive preconj prep prt punct quantmod relcl rcmod root xcomp acl
"""
_SYMBOLS = {name: key for key, name in enumerate(_SYMBOL_NAMES.split(), 398)}


def find_vocabulary(folder: Path) -> Path | None:
    """Return the `vocab` folder of a model, of its package, or the folder itself."""
    for pattern in ("key2row", "vocab/key2row", "*/vocab/key2row", "*/*/vocab/key2row"):
        if found := sorted(folder.glob(pattern)):
            return found[-1].parent
    return None


def string_key(word: str) -> int:
    """Return spaCy's key for a string: Austin Appleby's MurmurHash64A with seed 1."""
    if word in _SYMBOLS:
        return _SYMBOLS[word]
    factor = 0xC6A4A7935BD1E995
    mask = (1 << 64) - 1
    data = word.encode(errors="replace")
    whole = len(data) & ~7  # bytes in blocks of eight
    key = 1 ^ (len(data) * factor & mask)
    for (block,) in struct.iter_unpack("<Q", data[:whole]):
        mixed = block * factor & mask
        key = (key ^ ((mixed ^ mixed >> 47) * factor & mask)) * factor & mask
    if whole < len(data):
        key = (key ^ int.from_bytes(data[whole:], "little")) * factor & mask
    key = (key ^ key >> 47) * factor & mask
    return key ^ key >> 47


class SpacyVectors(VectorSource):
    def __init__(self, spec: str, vocabulary: Path) -> None:
        super().__init__(spec, (vocabulary / name for name in ("vectors", "key2row", "strings.json")))

    def fingerprint(self) -> str:
        return hash_files(self.files[:2])

    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        matcher = Matcher(words, self.fold)
        numbers = self._catalogued(words)
        try:
            rows, table, entries = self._tables()
            for entry in chain(words, entries if numbers is None else (entries[at] for at in numbers)):
                if (takers := matcher.takers(entry)) and (row := rows.get(string_key(entry))) is not None:
                    matcher.give(entry, takers, table[row])
            if numbers is None:
                self.memo["catalogue"] = matcher.catalogue[len(words) :]
            return matcher.found(table.shape[1])
        except InputError:
            raise
        except (OSError, ValueError, IndexError, EOFError) as error:
            raise InputError(f"The spaCy model {self.spec} is damaged: {error}. Install it again.") from None

    def _tables(self) -> tuple[dict[int, int], np.ndarray, list[str]]:
        """Return the row of each key, the vectors, and the strings that the model names."""
        if "tables" not in self.memo:
            vectors, keys, strings = self.files
            if not (rows := msgpack.unpackb(keys.read_bytes(), strict_map_key=False)):
                raise InputError(
                    f"The spaCy model {self.spec} has no table of word vectors. Use an md or lg model, such as "
                    "en_core_web_lg."
                )
            entries = [*_SYMBOLS, *json.loads(strings.read_bytes())]
            self.memo["tables"] = rows, np.asarray(np.load(vectors, mmap_mode="r")), entries
        return self.memo["tables"]
