"""An index compares new rows with stored hashes, and users join on made ids, so neither may ever change."""

import pytest

from tests.commands import write_parquet
from tests.release.layouts import assert_layout
from tests.toy import RAW, SKY, write_vectors

SUN_AND_MOON = 8613669991676892524  # the key of that bag of words

# The content, its made id, its text_hash and its key. Repeats are numbered in the order of their labels.
TEXTS = [
    ("sun moon", "b6755d7334ae0218", 1648878210031338262, SUN_AND_MOON),
    ("sun moon", "b6755d7334ae0218-2", 1648878210031338262, SUN_AND_MOON),
    ("sun moon", "b6755d7334ae0218-3", 1648878210031338262, SUN_AND_MOON),
    ("Moon, sun!", "2be0b835b322d6dc", -1300797818395320809, SUN_AND_MOON),
    ("sun sun moon", "a27093d202e6633f", -940548862000285673, 5357792271005307394),
    ("Étoile 月 🌙 moon", "088efc05ea257407", 203346829000079919, 6574926651699925330),
    ("sun moon star rain snow hail ...", "be7d38cc01d3bc4c", -9131407978796102476, 9089869551356787811),
    ("Snow, hail and étoile. " * 5, "42c7f64f27f7ae46", -5339846134835138885, 2228458930378617881),
]
TOKENS = [
    (["sun", "moon"], "00cc25f4e820079e", -6937459177115632692, SUN_AND_MOON),
    (["sun", "moon"], "00cc25f4e820079e-2", -6937459177115632692, SUN_AND_MOON),
    (["sun", None, "moon"], "f31d06b9d8a6fbac", -6937459177115632692, SUN_AND_MOON),
    (["moon", "sun"], "9a8c38d4807b6d66", 8547049211523560534, SUN_AND_MOON),
    (["étoile", "月", "", "a, b"], "494487a1aa9ac2c5", 8180209854966991526, 1291218928633052854),
    (["sun", "moon" * 10], "17bba572a4f742ad", 1824755246588126410, 3952652491178979784),
]
# The content, and its made id in rejects/.
NO_TEXT = [("", "e3b0c44298fc1c14"), (None, "e3b0c44298fc1c14-2")]
NO_TOKENS = [([None], "1d8fc6ceb1f94c63"), ([], "4f53cda18c2baa0c"), (None, "e3b0c44298fc1c14")]


@pytest.mark.parametrize(
    ("flag", "used", "rejected"), [("text_column", TEXTS, NO_TEXT), ("tokens_column", TOKENS, NO_TOKENS)]
)
def test_made_ids_and_stored_hashes(swmd, tmp_path, flag, used, rejected):
    contents = [row[0] for row in used + rejected]
    labels = [f"{row:02}" for row in range(len(contents))]
    documents = write_parquet(tmp_path / "d.parquet", body=contents[::-1], label=labels[::-1])
    vectors = write_vectors(tmp_path / "v.vec", SKY | {"étoile": (2, 2), "月": (1, 1)})

    index = swmd("index", input=documents, vectors=vectors, **{flag: "body"}, **RAW)

    stored = index.rows("documents", "label", "id", "text_hash", "key")
    assert [row[1:] for row in stored] == [row[1:] for row in used]
    assert index.rows("rejects", "id") == [row[1:] for row in rejected]
    assert_layout(index.folder, "index")
