"""De-duplicate a Parquet file with datasketch's MinHash LSH: `python -m benchmarks.minhash INPUT OUTPUT`.

It has its default of 128 hashes, over the words in lower case, at a Jaccard threshold of 0.8.
"""

import re
import sys

import numpy as np
import pyarrow.parquet as pq
from datasketch import MinHash, MinHashLSH

_WORD = re.compile(r"\w+")


def kept_by_minhash(texts: list[str]) -> np.ndarray:
    """Return the kept row for each text."""
    index = MinHashLSH(threshold=0.8, num_perm=128)
    word_sets = ([word.encode() for word in set(_WORD.findall(text.lower()))] for text in texts)
    kept = np.arange(len(texts))
    for row, sketch in enumerate(MinHash.generator(word_sets, num_perm=128)):
        if earlier := index.query(sketch):
            kept[row] = min(earlier)
        else:
            index.insert(row, sketch, check_duplication=False)
    return kept


if __name__ == "__main__":
    table = pq.read_table(sys.argv[1])
    pq.write_table(table.filter(kept_by_minhash(table["text"].to_pylist()) == np.arange(len(table))), sys.argv[2])
