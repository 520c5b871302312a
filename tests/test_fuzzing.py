"""The parsers that this project wrote read back any sound file, and read or refuse a damaged one in little memory."""

import csv
import gzip
import io
import struct
import tracemalloc
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from swmd_spark.encoders.opening import open_source
from swmd_spark.errors import InputError
from swmd_spark.io import delimited, json_records, json_types
from swmd_spark.io.decoding import TextFile, decode
from swmd_spark.progress import Progress
from swmd_spark.settings import limits
from swmd_spark.training.sparse import brown
from swmd_spark.training.sparse.phrases import constituents

MANY = settings(max_examples=settings().max_examples * 8)
TEXT_VECTORS = b"3 2\nsun 0.5 1\nmoon 3 -4e0\nstar 6 8\n"
BINARY_VECTORS = b"2 2\nsun " + struct.pack("<2f", 0.5, 1) + b"\nmoon " + struct.pack("<2f", 3, -4) + b"\n"
VECTORS = [
    TEXT_VECTORS,
    TEXT_VECTORS[4:],
    BINARY_VECTORS,
    gzip.compress(TEXT_VECTORS, mtime=0),
    TEXT_VECTORS.decode().encode("utf-16"),
]
PIECES = [
    b"",
    b" ",
    b"\t",
    b"\n",
    b"\r",
    b"\0",
    b"(",
    b")",
    b'"',
    b",",
    b"0",
    b"1",
    b"-",
    b"nan",
    b"1e99",
    b"9" * 12,
    b"9" * 5000,
]
WORDS = st.text("abzéж月", min_size=1, max_size=6)
LINE_ENDS = st.sampled_from(["\n", "\r\n"])
LEAVES = st.text("abzéж", min_size=1, max_size=6) | st.just("月")  # each is one word
TREES = st.lists(st.recursive(LEAVES, lambda node: st.lists(node, min_size=1, max_size=3)), min_size=1, max_size=3)
FIELDS = st.text('aé月07 ,;|\t"\r\n', max_size=8).map(str.strip)


@st.composite
def mutations(draw, seeds):
    """A sound file, in which a few stretches have been replaced."""
    data = draw(st.sampled_from(seeds))
    for _ in range(draw(st.integers(1, 4))):
        first = draw(st.integers(0, len(data)))
        piece = draw(st.sampled_from(PIECES) | st.binary(max_size=4) | st.characters(codec="utf-8").map(str.encode))
        data = data[:first] + piece + data[first + draw(st.sampled_from([0, 1, 2, 5, 1000])) :]
    return data


@st.composite
def vector_files(draw):
    """Words with their vectors, and a file of them in word2vec's text or binary form, or in GloVe's."""
    size, form = draw(st.integers(1, 5)), draw(st.sampled_from(["text", "glove", "binary"]))
    values = st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=size, max_size=size)
    vectors = draw(st.dictionaries(WORDS, values, min_size=1, max_size=5))
    if form == "binary":  # the bytes of a short first vector can pass for text
        vectors = {"zero": [0.0] * size} | vectors
    header = [] if form == "glove" else [f"{len(vectors)} {size}"]
    if form == "binary":
        end = draw(st.sampled_from([b"", b"\n"]))
        records = (f"{word} ".encode() + struct.pack(f"<{size}f", *vector) + end for word, vector in vectors.items())
        data = f"{header[0]}\n".encode() + b"".join(records)
    else:
        gap, end = draw(st.sampled_from([" ", "  ", "\t"])), draw(LINE_ENDS)
        lines = [gap.join([word, *map(repr, vector)]) for word, vector in vectors.items()]
        data = end.join([*header, *lines, ""]).encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])))
    return vectors, gzip.compress(data) if draw(st.booleans()) else data


def bracketed(node, words, spans):
    """Write a word or a list of nodes as a tree, and add its words and spans to those given."""
    if isinstance(node, str):
        words.append(node)
        return node
    begin, children = len(words), [bracketed(child, words, spans) for child in node]
    spans.append((begin, len(words)))
    return f"(NP {' '.join(children)})"


@contextmanager
def reading():
    tracemalloc.start()
    try:
        with suppress(InputError):
            yield
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "vectors"


@MANY
@given(mutations(VECTORS))
def test_vector_files(path, data):
    path.write_bytes(data)
    with reading():
        found = open_source(str(path)).lookup(["moon", "star", "sun"], Progress())
        assert len(found.vectors) == len(found.words)
        assert np.isfinite(found.vectors).all()


@MANY
@given(mutations([b"(S (NP the dog) (VP barks (PP at night)))", b"( (S (X a)))\n(S b c)"]))
def test_trees(data):
    with reading():
        words, spans = constituents(data.decode(errors="replace"), "row")
        assert all(0 <= begin <= end <= len(words) for begin, end in spans)


@MANY
@given(mutations([b"00\tthe\t12\n01\tdog\t3\n1\tcat\t5\n", b"0 a\r\n1 b\r\n"]))
def test_cluster_paths(data):
    with reading():
        paths = brown.read_paths(data.decode(errors="replace").split("\n"), "paths")
        assert sorted(brown.nodes(dict(enumerate(paths.values())))[0]) == list(range(len(paths)))


@MANY
@given(mutations([b'title\nid,text\n1,"a ""b""\nc"\n2,d\n', b"id\ttext\r\n1\ta\r\n"]))
def test_delimited_files(data):
    with reading():
        text = decode(data)
        if found := delimited.survey(io.StringIO(text, newline=""), "file", ["text", "id"]):
            rows = delimited.rows(io.StringIO(text, newline=""), "file", found.dialect)
            assert all(len(row.fields) <= len(found.dialect.columns) for row in rows)


@MANY
@given(vector_files())
def test_a_sound_vector_file_is_read_back(path, written):
    vectors, data = written
    path.write_bytes(data)
    found = open_source(str(path)).lookup([*vectors, "absent"], Progress())
    assert dict(zip(found.words, found.vectors.tolist(), strict=True)) == vectors


@MANY
@given(st.lists(TREES, min_size=1, max_size=3), st.sampled_from(["{}", "( {} )"]), st.booleans())
def test_sound_trees_are_read_back(trees, wrapping, are_tokens):
    words, spans = [], []
    text = "\n".join(wrapping.format(bracketed(tree, words, spans)) for tree in trees)
    found = constituents(text, "row", are_tokens=are_tokens)
    assert (found.words, sorted(found.spans)) == (words, sorted(spans))


@MANY
@given(
    st.dictionaries(WORDS, st.tuples(st.text("01", min_size=1, max_size=12), st.integers(0, 10**6)), min_size=1),
    st.sampled_from(["\t", " "]),
    LINE_ENDS,
    st.booleans(),
)
def test_sound_cluster_paths_are_read_back_with_frequent_words_first(clusters, gap, end, counted):
    lines = [gap.join([bits, word, *[str(count)] * counted]) + end for word, (bits, count) in clusters.items()]
    order = sorted(clusters, key=lambda word: -clusters[word][1]) if counted else clusters
    assert list(brown.read_paths(lines, "paths").items()) == [(word, clusters[word][0]) for word in order]


@MANY
@given(
    st.lists(st.tuples(WORDS, FIELDS, FIELDS).map(list), min_size=1, max_size=5),
    st.sampled_from(",\t;|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "A title\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_sound_delimited_file_is_read_back(rows, separator, quoting, title, encoding):
    columns, written = ("id", "text", "label"), io.StringIO()
    if separator == "\t" and quoting == csv.QUOTE_MINIMAL:  # lines that are rows as they stand would be read as such
        rows = [[field.replace("\t", "a") for field in row] for row in rows]
    csv.writer(written, delimiter=separator, quoting=quoting).writerows([columns, *rows])
    text = decode((title + written.getvalue()).encode(encoding))
    dialect, _ = delimited.survey(io.StringIO(text, newline=""), "file", ["text", "id"])
    assert (dialect.separator, dialect.columns) == (separator, columns)
    found = delimited.rows(io.StringIO(text, newline=""), "file", dialect)
    assert [(row.fields, row.problem) for row in found] == [(row, None) for row in rows]


@MANY
@given(
    mutations([b'{"id":1,"text":"a"}\n{"id":2}\n', b'{"data": [\n{"text": "a"}]}', b'{"text":{"0":"a"},"id":{"0":1}}'])
)
def test_json_files(data):
    with reading():
        found = json_records.records(TextFile(io.StringIO(decode(data), newline=""), "file", None), ["text", "id"], "_")
        for values in json_records.as_columns(list(found)).values():
            assert len(json_types.as_column(values, json_types.unify([json_types.infer(values)]))) == len(values)


def test_the_stated_limits(tmp_path):
    def nested(depth, words=1):
        return "(S " * depth + "a " * words + ")" * depth

    assert len(constituents(nested(limits.DEEPEST_TREE), 1).spans) == limits.DEEPEST_TREE
    with pytest.raises(InputError, match="more than 1,000 levels deep"):
        constituents(nested(limits.DEEPEST_TREE + 1), 1)
    with pytest.raises(InputError, match="span more than 50,000,000 words"):
        constituents(nested(1000, 50_001), 1)
    with pytest.raises(InputError, match="longer than 1,000"):
        brown.read_paths(["0" * 1001 + " a"], "paths")
    (tmp_path / "wide").write_text("999999999999 8193\n")
    with pytest.raises(InputError, match="limits are 1 and 8192"):
        open_source(str(tmp_path / "wide"))
