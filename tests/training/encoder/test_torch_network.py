"""Fine-tuning by the real library. scripts/fine-tuning runs these in an environment that has it."""

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid

from swmd_spark.documents.targets import MULTILABEL, SINGLE_LABEL
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.encoders.pieces import Pieces
from swmd_spark.encoders.stored import StoredEncoder
from swmd_spark.encoders.weights import read_tensors
from swmd_spark.io import values
from swmd_spark.training.encoder.network import Head, load_library
from tests.toy_tuning import WORDS, write_tones, write_toy_bert

library = pytest.importorskip("sentence_transformers", reason="needs the extra 'tune'; scripts/fine-tuning installs it")

TEXTS = ["w1 w2 w3 ?", "w4 !", "w5 w6 w7 w8 w9 ?", "w10 w11 !"]
TARGETS = np.array([0, 1, 0, 1])


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return write_toy_bert(tmp_path_factory.mktemp("tuning") / "bert")


def opened(files):
    head = Head.from_class_means(embed(files, TEXTS), SINGLE_LABEL.indicators(TARGETS, 2), SINGLE_LABEL)
    return load_library()(files, head, 1)


def take_steps(network, files, seeds):
    for seed in seeds:
        network.step(list(map(Pieces(files, "").of_text, TEXTS)), TARGETS, 1.0, seed)


@pytest.mark.parametrize(
    "name",
    [
        "toy",
        pytest.param("sentence-transformers/all-MiniLM-L6-v2", marks=pytest.mark.download),
        pytest.param("sentence-transformers/all-mpnet-base-v2", marks=[pytest.mark.download, pytest.mark.slow]),
    ],
)
def test_what_is_served_is_what_was_trained(toy, name):
    files = find_files(str(toy) if name == "toy" else name, "float32")
    with opened(files) as network:
        take_steps(network, files, range(2))
        network._model.eval()
        trained = network._embed(list(map(Pieces(files, "").of_text, TEXTS))).detach().numpy()
        stored = StoredEncoder.like(files, network.weights()).open("float32").encoder_files
    np.testing.assert_allclose(embed(stored, TEXTS), trained, atol=1e-3)
    assert np.abs(embed(files, TEXTS) - trained).max() > 1e-2
    peer = library.SentenceTransformer(str(stored.weights.parent), device="cpu").float()
    np.testing.assert_allclose(peer.encode(TEXTS, normalize_embeddings=True), trained, atol=1e-3)

    before = read_tensors(files.weights)
    after = read_tensors(stored.weights)
    changed = [name for name in before.keys() & after if (before[name].astype(np.float16) != after[name]).any()]
    assert any(name.startswith("encoder.layer.0.") for name in changed)
    assert not any(name.startswith("embeddings.") for name in changed)


def test_steps_go_on_exactly_from_a_saved_state(toy):
    files = find_files(str(toy))
    with opened(files) as whole:
        take_steps(whole, files, [0, 1])
        saved = values.dumps(whole.state())
        take_steps(whole, files, [2, 3])
    with opened(files) as resumed:
        resumed.restore(values.loads(saved))
        take_steps(resumed, files, [2, 3])
    np.testing.assert_equal(resumed.state(), whole.state())


@pytest.mark.parametrize("form", [SINGLE_LABEL, MULTILABEL])
def test_rows_that_start_at_random_come_to_lie_by_their_labels(toy, form):
    """So the embeddings of rows that it was tuned on do leak their labels."""
    files = find_files(str(toy))
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(WORDS, 5)) for _ in range(128)]
    is_first = random.random(len(texts)) < 0.5
    indicators = np.column_stack([is_first, ~is_first])
    targets = indicators if form.multilabel else indicators.argmax(axis=1)
    with load_library()(files, Head.from_class_means(embed(files, texts), indicators, form), 1) as network:
        for seed in range(100):
            network.step(list(map(Pieces(files, "").of_text, texts)), targets, 1.0, seed)
        tuned = StoredEncoder.like(files, network.weights()).open("int8").encoder_files

    def accuracy(encoder):
        return cross_val_score(NearestCentroid(), embed(encoder, texts), is_first).mean()

    assert accuracy(files) < 0.65
    assert accuracy(tuned) > 0.9


def test_random_labels_give_no_confidence(toy, tmp_path, locally):
    rows = write_tones(tmp_path / "rows.parquet", 300, noise=0.5)
    trained = locally("train", input=rows, vectors=f"hf:{toy}", fine_tune=True, steps=0, threads=1)
    assert trained.summary["fine_tuning"]["held_out_errors"]["context"] > 0.35
    assert trained.table("held_out")["confidence"].to_numpy().mean() < 0.62
    assert "[transformers]" not in trained.err
