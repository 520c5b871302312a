from hypothesis import given
from hypothesis import strategies as st

from swmd_spark.text.passages import passage_spans

PIECES = ["word", " ", ". ", "Dr. No", "\n", "\n\n", "\r\n\r\n", "你好。", "😀", "é", "x" * 40, '"', "\u2029"]


def passages(text, longest, shortest=None):
    return [text[start:end] for start, end in passage_spans(text, longest, shortest)]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(1, 80))
def test_passages_are_short_and_lose_only_white_space(text, longest):
    found = passages(text, longest)
    assert all(0 < len(passage) <= longest and passage == passage.strip() for passage in found)
    assert "".join("".join(found).split()) == "".join(text.split())


def test_passages_end_where_paragraphs_and_sentences_do():
    first = "Title\n\nThe first paragraph is here."
    second = ["We met Dr. Smith at noon. He was late.", "It cost 3.5 euros. Nobody paid it."]
    assert passages(f" {first}\r\n\r\n{' '.join(second)}\n", 60) == [first, *second]
    assert passages("One.\n\nTwo.", 60, shortest=1) == ["One.\n\nTwo."]
    assert passages("今天下雨了。我们没有出门。明天会放晴。", 14) == ["今天下雨了。", "我们没有出门。明天会放晴。"]
