"""Time the default encoder in each precision, beside ONNX Runtime on its published exports, and judge its accuracy.

    python -m benchmarks.encoding DATA [--corpora NAME ...] [--characters N]

DATA holds NAME.parquet for each corpus, with the columns `text`, `label` and `split`. The peers have all of ONNX
Runtime's graph optimisations, and texts sorted by length in padded batches, as sentence-transformers runs them. All
tokenise and pool within the time, on one thread, by the processor's clock, with models loaded and tokens distilled
beforehand. The error is that of logistic regression, cross-validated on a sample of the training rows.
"""

import argparse
import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from swmd_spark.arrays import F32
from swmd_spark.encoders.encoder import embed, find_files
from swmd_spark.encoders.transformer import start_session
from swmd_spark.engine.threads import thread_limit
from swmd_spark.settings.distance import DEFAULT_VECTORS

Embed = Callable[[Sequence[str]], F32]

_EXPORTS = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256
_CHARACTERS_READ = 5 * _MAX_TOKENS
_TIMED_CHARACTERS = 10_000
_PEER_BATCH = 8  # quicker on one core than 32
_ROUNDS = 3


def peer(name: str) -> Embed:
    session = start_session(Path(hf_hub_download(_EXPORTS, name)).read_bytes())
    tokenizer = Tokenizer.from_file(hf_hub_download(_EXPORTS, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)

    def run(texts: Sequence[str]) -> F32:
        order = np.argsort([len(text) for text in texts])
        sums = []
        for first in range(0, len(texts), _PEER_BATCH):
            rows = tokenizer.encode_batch_fast([texts[number] for number in order[first : first + _PEER_BATCH]])
            ids = np.array([row.ids for row in rows])
            mask = np.array([row.attention_mask for row in rows])
            states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            sums.append(np.einsum("ntd,nt->nd", states, mask.astype(np.float32)))
        return normalize(np.vstack(sums))[np.argsort(order)]

    return run


def first_rows(rows: pd.DataFrame, characters: int) -> pd.DataFrame:
    return rows[rows.text.str.len().clip(upper=_CHARACTERS_READ).cumsum() <= characters]


def cross_validated(embeddings: F32, labels: pd.Series) -> np.ndarray:
    return cross_val_predict(LogisticRegression(C=30), embeddings, labels, cv=KFold(5, shuffle=True, random_state=0))


def compare(corpus: str, rows: pd.DataFrame, own: dict[str, Embed], peers: dict[str, Embed]) -> None:
    """The methods take turns, and each one's best round counts."""
    answers = {name: cross_validated(run(rows.text.tolist()), rows.label) for name, run in own.items()}
    errors = {name: f"{np.mean(found != rows.label):.1%}" for name, found in answers.items()}
    errors["int8"] += f" ({np.mean(answers['int8'] != answers['float32']):.1%} of the answers differ from float32's)"
    texts = first_rows(rows, _TIMED_CHARACTERS).text.tolist()
    seconds = dict.fromkeys(own | peers, np.inf)
    vectors = {}
    for _ in range(_ROUNDS):
        for name, run in (own | peers).items():
            began = time.process_time()
            vectors[name] = run(texts)
            seconds[name] = min(seconds[name], time.process_time() - began)
    for name, spent in seconds.items():
        cosine = (vectors[name] * vectors["float32"]).sum(axis=1).mean()
        cells = [f"{corpus}, {len(rows):,} rows", name, f"{len(texts) / spent:,.0f}", f"{cosine:.4f}"]
        print(f"| {' | '.join(cells)} | {errors.get(name, '')} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corpora", nargs="+", default=["banking77", "sst2", "amazon4"])
    parser.add_argument("--characters", type=int, default=200_000, help="of each corpus, for the error")
    options = parser.parse_args()
    name = DEFAULT_VECTORS.removeprefix("hf:")
    forms = {"int8": find_files(name), "float32": find_files(name, "float32"), "static": find_files(f"{name}+static")}
    own: dict[str, Embed] = {form: functools.partial(embed, files) for form, files in forms.items()}
    peers = {"Export, int8": peer("onnx/model_quantized.onnx"), "Export, float32": peer("onnx/model.onnx")}
    print("| Texts | Encoder | Texts a second | Mean cosine with float32 | Error |\n|---|---|---|---|---|")
    with thread_limit(1):
        for corpus in options.corpora:
            rows = pd.read_parquet(options.data / f"{corpus}.parquet").query("split == 'train'")
            shuffled = rows.drop_duplicates("text").sample(frac=1, random_state=0)
            compare(corpus, first_rows(shuffled, options.characters), own, peers)


if __name__ == "__main__":
    main()
