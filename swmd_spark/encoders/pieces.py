"""Words and texts as rows of an encoder's token ids, each between its special tokens and after its prompt."""

import functools
from pathlib import Path
from typing import Any

from swmd_spark.encoders.hub import EncoderFiles, unusable
from swmd_spark.text.vector_source import stamp_of

# Only the start of a long text is tokenised: so many characters for each token wanted, and more if they give too few.
_CHARACTERS_A_TOKEN = (6, 16, 128)
_NEAR_THE_CUT = 128  # characters, whose tokens might be others if the text went on


def read_tokenizer(files: EncoderFiles) -> Any:
    return _read_version(files.paths[1], stamp_of(files.paths[1]))


@functools.lru_cache(maxsize=2)
def _read_version(path: Path, version: object) -> Any:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise unusable(path, error) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@functools.lru_cache(maxsize=1)
def words_of(tokenizer: Any) -> list[str]:
    """Return the pieces of the vocabulary that look like words, in order."""
    pieces = tokenizer.get_vocab(with_added_tokens=False)
    return sorted({word for piece in pieces if (word := piece.lstrip("▁Ġ")).isalpha() and len(word) > 2} or pieces)


class Pieces:
    def __init__(self, files: EncoderFiles) -> None:
        self._tokenizer, self._prompt, self._lower_case = read_tokenizer(files), files.pooling.prompt, files.lower_case
        self._unknown = {self._tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
        added = self._tokenizer.encode("a").special_tokens_mask
        self._opening, self._closing = added.index(0), added[::-1].index(0)
        prompted = len(self._tokenizer.encode(self._prompt.rstrip(), add_special_tokens=False))
        self._before = self._opening + prompted
        self.prompt_tokens = self._before if prompted else 0  # with any special token before them

    def of_word(self, word: str, most_tokens: int) -> list[int]:
        """`most_tokens` counts the special tokens, but not the prompt's."""
        return self._windows(self._prompt + word, most_tokens - self._opening - self._closing, 1)[0]

    def of_text(self, text: str, most_tokens: int, windows: int) -> list[list[int]]:
        """`most_tokens` counts all the tokens of a window."""
        text = (self._prompt + text).strip()
        room = max(1, most_tokens - self._before - self._closing)
        return self._windows(text.lower() if self._lower_case else text, room, windows)

    def own(self, row: list[int]) -> list[int]:
        """Return a row without the special tokens and the prompt."""
        return row[self._before : len(row) - self._closing]

    def knows(self, row: list[int]) -> bool:
        return not self._unknown.issuperset(self.own(row))

    def _windows(self, text: str, room: int, windows: int) -> list[list[int]]:
        row = self._start(text, self._before + room * windows)
        if len(own := self.own(row)) <= room:
            return [row]
        before, after = row[: self._before], row[len(row) - self._closing :]
        return [before + own[at : at + room] + after for at in range(0, min(len(own), room * windows), room)]

    def _start(self, text: str, wanted: int) -> list[int]:
        """Return a row whose first `wanted` tokens are those of the whole text."""
        for characters in _CHARACTERS_A_TOKEN:
            sure = wanted * characters
            tokens = self._tokenizer.encode(text[: sure + _NEAR_THE_CUT])
            if len(text) <= sure + _NEAR_THE_CUT:
                break
            if len(tokens) - self._closing >= wanted and tokens.token_to_chars(wanted - 1)[1] <= sure:
                break
        return tokens.ids
