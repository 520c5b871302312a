"""Time the sentence encoder on texts and on words, beside ONNX Runtime as sentence-transformers' backend runs it.

    python -m benchmarks.encoding DATA [--encoder NAME] [--threads N] [--corpora NAME ...]

DATA holds NAME.parquet for each corpus, with a column `text`. The encoder must be in ONNX form. The peer has all of
ONNX Runtime's graph optimisations, texts sorted by length in padded batches, and the better of two sizes of batch.
Both sides tokenise and pool within the time, and load their models outside it. One thread is timed by the
processor's clock, which other jobs disturb less, and several by the wall's.
"""

import argparse
import functools
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from sklearn.preprocessing import normalize
from tokenizers import Tokenizer

from swmd_spark.arrays import F32
from swmd_spark.encoders.encoder import WORD_TOKENS, embed, encode
from swmd_spark.encoders.hub import EncoderFiles, find_files

_CHARACTERS, _WORDS = 15_000, 500  # in a sample of a corpus, for each thread
_BATCHES = (8, 32)


class Peer:
    def __init__(self, files: EncoderFiles, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(files.paths[0], options, providers=["CPUExecutionProvider"])
        self._tokenizer = Tokenizer.from_file(str(files.paths[1]))
        self._tokenizer.enable_padding()

    def embed(self, texts: Sequence[str], most_tokens: int, batch: int) -> F32:
        self._tokenizer.enable_truncation(most_tokens)
        order, means = np.argsort([len(text) for text in texts]), []
        for at in range(0, len(texts), batch):
            rows = self._tokenizer.encode_batch_fast([texts[number].strip() for number in order[at : at + batch]])
            ids, mask = np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            states = self._session.run(None, {each.name: inputs[each.name] for each in self._session.get_inputs()})[0]
            means.append(np.einsum("ntd,nt->nd", states, mask.astype(np.float32)))
        return normalize(np.vstack(means))[np.argsort(order)]


def word_vectors(files: EncoderFiles, words: Sequence[str], threads: int) -> F32:
    return normalize(np.vstack([found.vectors for found in encode(files, words, threads)]))


def timed(run: Callable[[Sequence[str]], F32], texts: Sequence[str], threads: int) -> tuple[float, F32]:
    """Return the texts a second in the better of two runs, and their vectors."""
    run(texts[:2])
    seconds, clock = [], time.process_time if threads == 1 else time.perf_counter
    for _ in range(2):
        began, vectors = clock(), run(texts)
        seconds.append(clock() - began)
    return len(texts) / min(seconds), vectors


def compare(name: str, texts: Sequence[str], files: EncoderFiles, peer: Peer, threads: int, words: bool) -> None:
    ours, most_tokens = (word_vectors, WORD_TOKENS) if words else (embed, files.most_tokens)
    runs = [
        timed(functools.partial(peer.embed, most_tokens=most_tokens, batch=size), texts, threads) for size in _BATCHES
    ]
    theirs, expected = max(runs, key=lambda run: run[0])
    rate, vectors = timed(functools.partial(ours, files, threads=threads), texts, threads)
    exact, _ = timed(functools.partial(ours, replace(files, exact=True), threads=threads), texts, threads)
    cosine = (vectors * expected).sum(axis=1)[vectors.any(axis=1)].min()
    print(f"| {name} | {theirs:,.1f} | {rate:,.1f} | {rate / theirs:.1f}× | {cosine:.5f} | {exact / theirs:.1f}× |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--corpora", nargs="+", default=["banking77", "bbcsport"])
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(options.threads)  # the peer's tokeniser
    files = find_files(options.encoder)
    peer = Peer(files, options.threads)
    print("| A second | ONNX Runtime | swmd | Ratio | Least cosine | Ratio in float32 |\n|---|---|---|---|---|---|")
    for corpus in options.corpora:
        texts = pd.read_parquet(options.data / f"{corpus}.parquet")["text"].drop_duplicates()
        texts = texts.sample(frac=1, random_state=0)
        sample = texts[
            texts.str.len().clip(upper=5 * files.most_tokens).cumsum() <= _CHARACTERS * options.threads
        ].tolist()
        compare(f"Texts of {corpus}", sample, files, peer, options.threads, words=False)
    words = texts.str.lower().str.findall(r"\w{1,20}").explode().dropna().drop_duplicates()
    sample = words.sample(min(len(words), _WORDS * options.threads), random_state=0).tolist()
    compare(f"Words of {corpus}", sample, files, peer, options.threads, words=True)


if __name__ == "__main__":
    main()
