"""Notice texts that an English encoder cannot read. It would give their words vectors all the same."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from swmd_spark.progress import Progress
from swmd_spark.text.stop_words import function_words, languages, library_words
from swmd_spark.text.words import tokenize

MULTILINGUAL_ENCODER = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
SAMPLE_TEXTS = 200
SAMPLE_CHARACTERS = 200
_FOREIGN_TEXTS = 0.2  # the share that brings the warning
_SCRIPTS = {"CJK": "Chinese characters", "HIRAGANA": "Japanese", "KATAKANA": "Japanese", "HANGUL": "Korean"}


def check_language(texts: Sequence[str], spec: str, files: Sequence[Path], flag: str, progress: Progress) -> None:
    """Warn if an encoder's files show it to be English, and many of a sample of texts are not."""
    found = Counter(filter(None, map(other_than_english, texts)))
    if found and found.total() >= _FOREIGN_TEXTS * len(texts) and _is_english(files[1]):
        progress.warn(
            f"The encoder {spec} is for English, but {found.total() / len(texts):.0%} of the texts that were sampled "
            f"seem to be in another language or script, such as {max(sorted(found), key=found.__getitem__)}. Its "
            f"vectors say little about those. Use a multilingual one: {flag} {MULTILINGUAL_ENCODER}"
        )


def other_script(text: str) -> str | None:
    """Name the script of a text whose letters are mostly not Latin."""
    if text.isascii():
        return None
    letters = filter(str.isalpha, unicodedata.normalize("NFKC", text))
    scripts = Counter(unicodedata.name(letter, "CJK").split()[0] for letter in letters)
    latin = scripts.pop("LATIN", 0)
    if latin >= scripts.total():
        return None
    script = scripts.most_common(1)[0][0]
    return _SCRIPTS.get(script, script.title())


def other_than_english(text: str) -> str | None:
    """Name a text's script if it is not Latin, or else the language whose stop words it has, unless that is English."""
    if script := other_script(text):
        return script
    words = {word for word in tokenize(text[:SAMPLE_CHARACTERS]) if len(word) > 1}
    english = len(words & function_words())
    if 4 * english > len(words):
        return None
    count, language = max((len(words & own), name) for name, own in _foreign_words().items())
    return language.title() if count > max(1, english, len(words) // 6) else None


@functools.cache
def _foreign_words() -> dict[str, frozenset[str]]:
    return {name: frozenset(library_words(name)) - function_words() for name in set(languages().values()) - {"english"}}


def _is_english(path: Path) -> bool:
    """Tell whether nearly all of a tokenizer's pieces are ASCII, and nearly all English function words are pieces."""
    from tokenizers import Tokenizer

    pieces = {piece.lstrip("▁Ġ") for piece in Tokenizer.from_file(str(path)).get_vocab()}
    known = len(pieces & function_words()) / len(function_words())
    return known > 0.8 and sum(map(str.isascii, pieces)) > 0.85 * len(pieces)
