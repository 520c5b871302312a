"""The texts of an index's documents, in a table of their own, so that a search by distance never reads them."""

from swmd_spark.columns import LONG, TEXT, Batch, Columns, Types
from swmd_spark.documents.metadata import metadata_column
from swmd_spark.engine.rows import Rows
from swmd_spark.search.corpus import Corpus
from swmd_spark.storage.output import Draft
from swmd_spark.text.contents import as_text, contents_of

TEXTS_TABLE = "texts"
_ROW_BYTES = 60  # without the text
_BYTES_A_WORD = 12  # of a text, for each distinct word that counts


def text_types(document_types: Types) -> Types:
    """Return the columns of `texts/`. It repeats those that a filter may name, so that reading it needs no join."""
    types = {"id": document_types["id"], "label": document_types["label"], "text": TEXT, "text_hash": LONG}
    return types | {name: document_types[name] for name in metadata_column(document_types)}


def texts_of(documents: Rows) -> Rows:
    """Take prepared rows that still have their `content`. Tokens are joined by spaces."""

    def work(batch: Batch) -> Columns:
        content = batch["content"]
        return {"text": content if content.type == TEXT else list(map(as_text, contents_of(content)))}

    return documents.add(work, text=TEXT).select(*text_types(documents.types))


def write_texts(draft: Draft, texts: Rows, corpus: Corpus) -> None:
    """Write the texts of a corpus that is not empty."""
    row_bytes = _ROW_BYTES + _BYTES_A_WORD * corpus.words // corpus.count
    texts.in_files(corpus.count, ["id"], row_bytes).write(draft.place / TEXTS_TABLE)
