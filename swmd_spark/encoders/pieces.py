"""Words and texts as an encoder's token ids."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from swmd_spark.encoders.protocol import EncoderFiles, Tokens
from swmd_spark.encoders.weights import reading
from swmd_spark.text.passages import passage_spans

_WORD_TOKENS = 24  # the most that are read of one word, with the special tokens
# Only the start of a long text is tokenised: so many characters for each token wanted, and more if they give too few.
_CHARACTERS_A_TOKEN = (6, 16, 128)
_NEAR_THE_CUT = 128  # characters, whose tokens might be others if the text went on
_PASSAGE_TOKENS = 64


def read_tokenizer(files: EncoderFiles) -> Any:
    """Return the `tokenizers.Tokenizer`, with no padding or truncation. It is shared, and must not be changed."""
    return _read_tokenizer(files.tokenizer, files.content_hash)


@functools.lru_cache(maxsize=2)
def _read_tokenizer(path: Path, content_hash: str) -> Any:
    from tokenizers import Tokenizer

    with reading(path):
        tokenizer = Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def unknown_tokens(tokenizer: Any) -> set[int]:
    return {tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")} - {None}


def sample_words(files: EncoderFiles, most: int) -> list[str]:
    """Return evenly spaced pieces of the vocabulary that look like words, in alphabetical order."""
    pieces = read_tokenizer(files).get_vocab(with_added_tokens=False)
    words = sorted({word for piece in pieces if (word := piece.lstrip("▁Ġ")).isalpha() and len(word) > 2} or pieces)
    return words[:: -(-len(words) // most)]


class Pieces:
    """A row of ids is: opening special tokens, the prompt, the text's own tokens, and closing special tokens."""

    def __init__(self, files: EncoderFiles, prompt: str) -> None:
        self._tokenizer = read_tokenizer(files)
        self._pipeline = files.pipeline
        self._prompt = prompt
        self._unknown = unknown_tokens(self._tokenizer)
        example = self._tokenizer.encode("a")
        opening = example.special_tokens_mask.index(0)
        closing = example.special_tokens_mask[::-1].index(0)
        prompt_ids = self._tokenizer.encode(self._cased(prompt).rstrip(), add_special_tokens=False).ids
        self._before = example.ids[:opening] + prompt_ids
        self._after = example.ids[len(example) - closing :]
        self._word_tokens = _WORD_TOKENS - opening - closing
        self.prompt_tokens = len(self._before) if prompt_ids else 0  # with any special token before them

    def of_text(self, text: str) -> list[int]:
        """Return the row of a text, cut to the length that the encoder reads."""
        text = self._cased(self._prompt + text)
        wanted = max(len(self._before) + 1, self._pipeline.max_tokens - len(self._after))
        row = self._start(text.strip() if self._pipeline.legacy else text, wanted)
        return row if len(row) <= wanted + len(self._after) else row[:wanted] + self._after

    def passages(self, text: str, max_tokens: int) -> list[str]:
        """Return what is read of a text, as rows that have at most so many tokens together.

        A text that fits in one row is read whole. Of any other, the opening takes half the tokens, and the rest go to
        short passages that are evenly spaced up to its end.
        """
        limit = self._pipeline.max_tokens
        stripped = text.strip()
        if self.opening(stripped, min(max_tokens, limit)) == stripped:
            return [text]
        opening_tokens = min(max_tokens // 2, limit)
        opening = self.opening(stripped, opening_tokens)
        rest = stripped[len(opening) :]

        tokens_left = max_tokens - opening_tokens
        count = max(1, tokens_left // min(_PASSAGE_TOKENS, limit))
        passage_tokens = min(tokens_left // count, limit)
        characters = len(opening) * self._room(passage_tokens) // self._room(opening_tokens)
        spans = passage_spans(rest, max(1, characters), shortest=len(rest))
        chosen = sorted({math.ceil(step * len(spans) / count) - 1 for step in range(1, count + 1)})
        *between, last = (rest[slice(*spans[number])] for number in chosen)
        return [opening, *(self.opening(each, passage_tokens) for each in between), self._ending(last, passage_tokens)]

    def opening(self, text: str, max_tokens: int) -> str:
        """Return the start of a text whose row has so many tokens, or all of a shorter one."""
        wanted = self._room(max_tokens)
        if len(text) <= wanted:
            return text
        for characters in _CHARACTERS_A_TOKEN:
            start = text[: wanted * characters]
            offsets = self._tokenizer.encode(start, add_special_tokens=False).offsets
            if len(offsets) > wanted:
                return text[: offsets[wanted - 1][1]]
            if len(start) == len(text):
                break
        return start

    def of_words(self, words: Sequence[str]) -> list[Tokens]:
        """Return each word's own tokens, as they are within a sentence; or none, if all of them are unknown."""
        if self._pipeline.legacy:
            rows = self._tokenizer.encode_batch_fast([self._prompt + word for word in words])
            own = [row.ids[len(self._before) : len(row) - len(self._after)] for row in rows]
        else:
            spaced = [f" {self._cased(word)}" for word in words]
            rows = self._tokenizer.encode_batch_fast(spaced, add_special_tokens=False)
            own = [row.ids for row in rows]
        cut = (tuple(ids[: self._word_tokens]) for ids in own)
        return [() if self._unknown.issuperset(ids) else ids for ids in cut]

    def row_of(self, tokens: Tokens) -> list[int]:
        return [*self._before, *tokens, *self._after]

    def _ending(self, passage: str, max_tokens: int) -> str:
        offsets = self._tokenizer.encode(passage, add_special_tokens=False).offsets
        wanted = self._room(max_tokens)
        return passage[offsets[-wanted][0] :] if len(offsets) > wanted else passage

    def _room(self, row_tokens: int) -> int:
        """Return how many of a row's tokens are left for the text."""
        return max(1, row_tokens - len(self._before) - len(self._after))

    def _cased(self, text: str) -> str:
        return text.lower() if self._pipeline.lower_case else text

    def _start(self, text: str, wanted: int) -> list[int]:
        """Return a row whose first `wanted` tokens are those of the whole text."""
        for characters in _CHARACTERS_A_TOKEN:
            sure = wanted * characters
            tokens = self._tokenizer.encode(text[: sure + _NEAR_THE_CUT])
            if len(text) <= sure + _NEAR_THE_CUT:
                break
            if len(tokens) - len(self._after) >= wanted and tokens.token_to_chars(wanted - 1)[1] <= sure:
                break
        return tokens.ids
