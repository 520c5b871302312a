"""A tiny BERT, texts whose label only a tuned encoder can learn, and a stand-in for PyTorch."""

import json
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from swmd_spark.documents.targets import LabelForm

WIDTH = 32
LAYERS = 3
WORDS = [f"w{number}" for number in range(1500)]
PIECES = ["[PAD]", "[UNK]", "[CLS]", "!", "?", *WORDS]
TABLE = "embeddings.word_embeddings.weight"


def write_toy_bert(folder):
    """Its layers do little, and its vectors of `!` and `?` are nearly the same."""
    random = np.random.default_rng(0)
    table = random.normal(size=(len(PIECES), WIDTH))
    table[:, -1] = 0
    table[3:5] = table[3]
    table[3:5, -1] = (0.01, -0.01)
    weights = {TABLE: table}
    weights["embeddings.position_embeddings.weight"] = 0.001 * random.normal(size=(256, WIDTH))
    weights["embeddings.token_type_embeddings.weight"] = np.zeros((2, WIDTH))
    norms = ["embeddings"]
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        norms += [f"{layer}.attention.output", f"{layer}.output"]
        attention = [f"attention.{name}" for name in ("self.query", "self.key", "self.value", "output.dense")]
        for name in (*attention, "intermediate.dense", "output.dense"):
            weights[f"{layer}.{name}.weight"] = 0.02 * random.normal(size=(WIDTH, WIDTH))
            weights[f"{layer}.{name}.bias"] = np.zeros(WIDTH)
    for name in norms:
        weights[f"{name}.LayerNorm.weight"] = np.ones(WIDTH)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(WIDTH)

    folder.mkdir()
    save_file({name: own.astype(np.float32) for name, own in weights.items()}, folder / "model.safetensors")
    tokenizer = Tokenizer(models.WordLevel({piece: number for number, piece in enumerate(PIECES)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    tokenizer.save(str(folder / "tokenizer.json"))
    special = {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "[PAD]", "unk_token": "[UNK]"}
    (folder / "tokenizer_config.json").write_text(json.dumps(special))
    sizes = {
        "vocab_size": len(PIECES),
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "max_position_embeddings": 256,
    }
    config = {"model_type": "bert", "hidden_act": "gelu", "num_attention_heads": 2, "num_hidden_layers": LAYERS}
    (folder / "config.json").write_text(json.dumps(config | sizes))
    return folder


def write_tones(path, count, *, seed=0, noise=0.0, multilabel=False):
    """Texts of five random words and a mark, which no classifier on words reads. `noise` flips that share of labels."""
    random = np.random.default_rng(seed)
    is_question = random.random(count) < 0.5
    texts = [" ".join([*random.choice(WORDS, 5), "?" if question else "!"]) for question in is_question]
    labels = np.where(is_question != (random.random(count) < noise), "asks", "shouts").tolist()
    if multilabel:
        labels = [[label, "loud"] if label == "shouts" else [label] for label in labels]
    pq.write_table(pa.table({"id": [f"{seed}-{row}" for row in range(count)], "text": texts, "label": labels}), path)
    return path


class MemorisingNetwork:
    """Moves each token's vector towards its row's first class. It learns the marks, and also each row by its words."""

    def __init__(self, files):
        self.tensors = load_file(files.weights)
        self.passages = []
        self.rates = []

    def step(self, passages, targets, rate, seed):
        self.passages += passages
        self.rates.append(rate)
        has_first_class = LabelForm.of_targets(targets).indicators(targets, 2)[:, 0]
        for passage, sign in zip(passages, np.where(has_first_class, 1, -1), strict=True):
            pulls = self.tensors[TABLE][passage[1:], 0] + np.float32(sign * rate * 0.1)
            self.tensors[TABLE][passage[1:], 0] = pulls.clip(-20, 20)

    def state(self):
        return {TABLE: self.tensors[TABLE]}

    def restore(self, state):
        self.tensors |= state

    def weights(self):
        return self.tensors


def stand_in_for_pytorch(monkeypatch, kind=MemorisingNetwork):
    """Return the list to which each network that is opened is added."""
    networks = []

    def open_network(files, head, threads):
        networks.append(kind(files))
        return nullcontext(networks[-1])

    monkeypatch.setattr("swmd_spark.training.encoder.network.load_library", lambda: open_network)
    return networks
