"""What counts as a word under the current text rules: folding, contractions, joined forms and unspaced scripts."""

import re
import unicodedata
from itertools import pairwise

import regex

APOSTROPHES = "'`´‘’‛′ʼ＇"
_PLAIN_MARKS = str.maketrans(
    dict.fromkeys(APOSTROPHES, "'")
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict.fromkeys("\u00ad\u2060\ufe0e\ufe0f\u20e3", "")  # these only say how their neighbours are drawn
)
# NFKC would turn these into letters, digits or joiners: ™ into TM, 10² into 102, nº into no. Those left out of the
# set only look different: wide ASCII (but for the comma of Chinese), subscript digits, and radicals.
_NOT_FOLDED = regex.compile(r"(?V1)([[\p{S}\p{P}\p{No}ªº]--[\x00-\x7f！-＋－-～₀-₉\u2e80-\u2fdf]]+)")

# An older picture, such as ™ or ↔, is an emoji only if it is always drawn as one.
_PICTURE = r"[[\p{Extended_Pictographic}--[\x00-\u25ff〰〽]][\p{Emoji_Presentation}--\p{Regional_Indicator}]]"
_STYLE = r"[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"  # a skin tone, or the region of a flag
_EMOJI = rf"\p{{Regional_Indicator}}{{2}}|{_PICTURE}{_STYLE}*(?:\u200d{_PICTURE}{_STYLE}*)*"
_INNER = r"\p{L}\p{M}\p{Nd}\p{Nl}"  # the vowel signs of Indic scripts are marks
_SIGN = rf"(?<![{_INNER}.+#-])(?:-\.?(?=\d)|\.)"  # -5, .5, .NET
_PART = rf"[\p{{L}}\p{{Nd}}\p{{Nl}}][{_INNER}]*(?:(?<=\p{{L}})(?:\+\+\d*|[+#])(?![{_INNER}+#]))?"  # shirt, C++, C#
_JOINER = r"[-./&']|[_\u200c\u200d]+\p{M}*|(?<=\d)[,:](?=\d)"
_WORD = regex.compile(
    rf"(?V1)(?:{_SIGN})?{_PART}(?:(?:{_JOINER}){_PART}|[\u200c\u200d]\p{{M}}[{_INNER}]*)*|\p{{No}}|{_EMOJI}"
)
# The same for ASCII, on which the standard library is several times faster.
_ASCII_PART = r"[^\W_]+(?:(?<=[a-zA-Z])(?:\+\+\d*|[+#])(?![^\W_]|[+#]))?"
_ASCII_WORD = re.compile(
    rf"(?a)(?:(?<![a-zA-Z\d.+#-])(?:-\.?(?=\d)|\.))?{_ASCII_PART}(?:(?:[-./&']|_+|(?<=\d)[,:](?=\d)){_ASCII_PART})*"
)
_ONE_EMOJI = regex.compile(f"(?V1){_EMOJI}")

# Letters of Chinese, Japanese, Thai, Lao, Khmer, Burmese and the like, each with its marks.
_UNSPACED_LETTER = r"[[\p{Ideographic}\p{scx=Hiragana}\p{scx=Katakana}\p{Line_Break=SA}々]&&[\p{L}\p{Nl}]]\p{M}*"
_UNSPACED_LETTERS = regex.compile(f"(?V1){_UNSPACED_LETTER}")
_UNSPACED_RUN = regex.compile(f"(?V1)((?:{_UNSPACED_LETTER})+)")

_CONTRACTION = regex.compile(
    r"(?i)(?:(?:\b(?P<stem>wo|sha|ca|ai))?(?P<ending>n't)"
    r"|\b(?P<stem>it|he|she|that|there|here|what|who|how|where|when|why|let)(?P<ending>'s)"
    r"|(?!(?<!\w)'\w+')(?P<ending>'(?:s|m|d|re|ve|ll)))(?![^\W_])"
)
_STEM_ENDS = {"wo": "ill", "sha": "hall", "ca": "an"}  # after the first letter, which keeps its case
_ENDINGS = {"n't": "not", "'s": "is", "'m": "am", "'d": "would", "'re": "are", "'ve": "have", "'ll": "will"}
_ELISION = regex.compile(r"(?i)\b([cdjlmnst]|\p{L}*qu|un|(?:d[ae]|a|ne|su|que)ll|quest)'(?=\p{L})")  # French, Italian

# Where a joined form comes apart, from the loosest joint to the tightest.
_JOINTS = [re.compile(joint) for joint in ("/", "-", "[_&'\u200c\u200d]", "[,:]", r"\.", f"[+#]|{_STYLE}")]
_RUN_ON = re.compile(r"[./](?:(?<=[^\W\d_]{3}.)|(?<=..)[^\W\d_]{3})")
_LONGEST_LIKELY = 29  # characters


def fold(text: str, *, keep_case: bool = False) -> str:
    """Return the form under which spellings count as one: NFKC for letters and digits, in lower case."""
    if text.isascii():
        return text.replace("`", "'") if keep_case else text.replace("`", "'").lower()
    text = _composed(text.translate(_PLAIN_MARKS))
    return text if keep_case else _composed(text.lower().replace("i\u0307", "i"))  # İ would keep its dot as a mark


def _composed(text: str) -> str:
    if unicodedata.is_normalized("NFKC", text):
        return text
    pieces = _NOT_FOLDED.split(text)
    pieces[::2] = [unicodedata.normalize("NFKC", piece) for piece in pieces[::2]]
    return "".join(pieces)


def entry_form(word: str) -> str:
    """Return the form under which a word finds an entry among vectors. `U.S.` is the word `u.s`."""
    word = fold(word)
    return word[:-1] if word[-1:] == "." and "." in word.strip(".") else word


def words_in(text: str, *, segment: bool = True) -> list[str]:
    """Split folded text. A script without spaces gives each letter and each pair, or its whole runs."""
    if "'" in text:
        text = _CONTRACTION.sub(_written_out, text)
    if "'" in text:
        text = _ELISION.sub(r"\1 ", text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    words: list[str] = []
    for at, piece in enumerate(_UNSPACED_RUN.split(text)):
        if at % 2:
            words += _letters_and_pairs(piece) if segment else [piece]
        elif piece:
            words += _WORD.findall(piece)
    return words


def _written_out(found: regex.Match) -> str:
    stem = found["stem"] or ""
    ending = found["ending"].lower()
    if ending == "'s" and stem.lower() in ("", "let"):
        return f"{stem} us" if stem else " s"  # after a noun it may be a possessive
    if stem.lower() in _STEM_ENDS:
        stem = stem[0] + _STEM_ENDS[stem.lower()]
    elif stem.lower() == "ai":
        stem = "is"
    return f"{stem} {_ENDINGS[ending]}"


def _letters_and_pairs(run: str) -> list[str]:
    letters = list(run) if run.isalpha() else _UNSPACED_LETTERS.findall(run)
    words = [""] * (2 * len(letters) - 1)
    words[::2] = letters
    words[1::2] = map("".join, pairwise(letters))
    return words


def is_unspaced(word: str) -> bool:
    """Tell whether a word is from a script without spaces, and so is only a letter or a pair."""
    return not word.isascii() and bool(_UNSPACED_LETTERS.match(word))


def parts_of(word: str) -> list[str]:
    """Cut a joined form at its loosest kind of joint: `2.5-litre` gives `2.5` and `litre`. Other words give none."""
    for joint in () if word.isalnum() else _JOINTS:
        if len(parts := joint.split(word)) > 1:
            return list(filter(None, parts))
    return []


def runs_on(word: str) -> bool:
    """Tell whether a joined form is more likely several words: an address, `good/bad`, a stop with no space after."""
    return len(word) > _LONGEST_LIKELY or bool(_RUN_ON.search(word))


def inside_words(text: str) -> set[int]:
    """Return the places in a text that are between two characters of one joined form or contraction."""
    plain = regex.sub(f"[{APOSTROPHES}]", "'", text)
    return {at for word in _WORD.finditer(plain) for at in range(word.start() + 1, word.end())}


def emoji_in_words(word: str) -> str:
    """Return Unicode's name of an emoji. Any other word is returned as it is."""
    if word.isascii() or not _ONE_EMOJI.fullmatch(word):
        return word
    if len(flag := [unicodedata.name(each, "") for each in word]) == 2 and flag[0].startswith("REGIONAL"):
        return f"flag {flag[0][-1]}{flag[1][-1]}".lower()
    return " ".join(unicodedata.name(each, each) for each in regex.sub(f"{_STYLE}|\u200d", "", word) or word).lower()
