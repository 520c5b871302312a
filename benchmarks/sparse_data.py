"""The corpora of the sparse classifier's benchmarks."""

from pathlib import Path

import pyarrow.parquet as pq

from swmd_spark.text.lexicon import EVERY_WORD
from swmd_spark.training.sparse.corpus import Document
from swmd_spark.training.sparse.parser import parse
from swmd_spark.training.sparse.phrases import constituents

PAIRS = {
    "science": ("sci.med", "sci.space"),
    "sports": ("rec.sport.baseball", "rec.sport.hockey"),
    "religion": ("alt.atheism", "soc.religion.christian"),
    "computers": ("comp.sys.ibm.pc.hardware", "comp.sys.mac.hardware"),
}


def read_documents(folder: Path, corpus: str, split: str, parser: str | None = None) -> list[Document]:
    """Read a split of NAME.parquet (id, text, label, split and perhaps tree), or of a pair from 20news.parquet.

    With a `parser`, the documents have constituents: their own trees', or else the parser's.
    """
    filters = [("split", "=", split), *([("label", "in", PAIRS[corpus])] if corpus in PAIRS else [])]
    rows = pq.read_table(folder / f"{'20news' if corpus in PAIRS else corpus}.parquet", filters=filters).to_pylist()
    documents = [Document(row["label"], *EVERY_WORD.bag(row["text"]), row["text"]) for row in rows]
    if parser is None:
        return documents
    if "tree" in rows[0]:
        found = [constituents(row["tree"], row["id"]) for row in rows]
    else:
        found = parse([row["text"] for row in rows], parser)
    return [document._replace(constituents=own) for document, own in zip(documents, found, strict=True)]
