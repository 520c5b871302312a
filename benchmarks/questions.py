"""Score `swmd search` at its defaults, beside stemmed BM25, the same encoder, and their reciprocal rank fusion.

The constants of the score were chosen on the development queries: scifact's training split, and every other query of
cranfield and xquad.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import bm25s
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import Stemmer

from benchmarks.harness import arguments, print_header, print_row, run_here
from swmd_spark.arrays import F64, Mask
from swmd_spark.columns import bytes_to_matrix, in_order
from swmd_spark.documents.bags import count_words
from swmd_spark.documents.inputs import of_contents
from swmd_spark.documents.text_columns import join_columns
from swmd_spark.encoders.embedding import EMBEDDING
from swmd_spark.encoders.encoder import EncoderVectors
from swmd_spark.encoders.pipeline import Role
from swmd_spark.engine.local import LocalEngine
from swmd_spark.progress import Progress
from swmd_spark.search.context import Embedder
from swmd_spark.text.lexicon import EVERY_WORD

FUSION_OFFSET = 60  # Cormack, Clarke and Büttcher (2009)
Grades = dict[int, int]  # of a query's relevant documents, by their places


class Task(NamedTuple):
    name: str
    documents: list[str]
    queries: list[str]
    grades: list[Grades]
    is_development: Mask
    measure: Callable[[list[int], Grades], float]


def ndcg_at_10(ranked: list[int], grades: Grades) -> float:
    """The gain is the grade, as in trec_eval."""

    def gain(found: list[int]) -> float:
        return sum(grade / np.log2(place + 2) for place, grade in enumerate(found[:10]))

    return gain([grades.get(document, 0) for document in ranked]) / gain(sorted(grades.values(), reverse=True))


def top_1(ranked: list[int], grades: Grades) -> float:
    return float(bool(ranked) and ranked[0] in grades)


def every_other(count: int) -> Mask:
    return np.arange(count) % 2 == 0


def judged_task(data: Path, name: str, columns: list[str]) -> Task:
    corpus = pq.read_table(data / f"{name}-corpus.parquet")
    queries = pq.read_table(data / f"{name}-queries.parquet")
    places = {document: place for place, document in enumerate(corpus["id"].to_pylist())}
    grades: dict[str, Grades] = {query: {} for query in queries["id"].to_pylist()}
    for row in pq.read_table(data / f"{name}-qrels.parquet").to_pylist():
        grades[row["query_id"]][places[row["document_id"]]] = row["relevance"]
    is_training = np.asarray(queries["split"]) == "train"
    return Task(
        name=f"{name}, nDCG@10",
        documents=join_columns([corpus[column].combine_chunks() for column in columns]).fill_null("").to_pylist(),
        queries=queries["text"].to_pylist(),
        grades=list(grades.values()),
        is_development=is_training if is_training.any() else every_other(len(queries)),
        measure=ndcg_at_10,
    )


def xquad_tasks(data: Path) -> Iterator[Task]:
    articles = pq.read_table(data / "xquad-articles.parquet").to_pydict()
    questions = pq.read_table(data / "xquad-questions.parquet").to_pylist()
    texts = [question["text"] for question in questions]
    paragraphs = {
        (article, number): paragraph
        for article, text in zip(articles["id"], articles["text"], strict=True)
        for number, paragraph in enumerate(text.split("\n\n"))
    }
    places = {name: place for place, name in enumerate(paragraphs)}
    grades = [{places[question["article_id"], question["paragraph"]]: 1} for question in questions]
    yield Task("xquad, top-1 paragraph", list(paragraphs.values()), texts, grades, every_other(len(texts)), top_1)
    grades = [{articles["id"].index(question["article_id"]): 1} for question in questions]
    yield Task("xquad, top-1 article", articles["text"], texts, grades, every_other(len(texts)), top_1)


def stems(texts: list[str], **how: Any) -> Any:
    return bm25s.tokenize(texts, stopwords="en", stemmer=Stemmer.Stemmer("english"), show_progress=False, **how)


def bm25_scores(task: Task) -> F64:
    index = bm25s.BM25()
    index.index(stems(task.documents), show_progress=False)
    return np.array([index.get_scores(query) for query in stems(task.queries, return_ids=False)])


def embeddings(texts: list[str], role: Role, spec: str) -> F64:
    """Like sentence-transformers, it reads only the start of a long text. A blank one gets zeros."""
    engine = LocalEngine(Progress())
    rows = count_words(of_contents(engine, [text.strip() for text in texts]).rows, EVERY_WORD, cap=False)
    rows = Embedder.of(EncoderVectors.open(spec)).add_to(engine, rows, role)
    column = in_order(rows.select("id", "embedding").collect(), ["id"])["embedding"]
    found = bytes_to_matrix(column.drop_null(), EMBEDDING)
    vectors = np.zeros((len(texts), found.shape[1]))
    vectors[np.asarray(column.is_valid())] = found
    return vectors


def fused(*score_matrices: F64) -> F64:
    return sum(1 / (FUSION_OFFSET + 1 + np.argsort(np.argsort(-scores))) for scores in score_matrices)


def best_ten(scores: F64) -> list[list[int]]:
    return np.argsort(-scores, kind="stable")[:, :10].tolist()


def searched(task: Task, spec: str) -> list[list[int]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = {"queries": folder / "queries.parquet", "corpus": folder / "corpus.parquet"}
        for file, texts in zip(files.values(), (task.queries, task.documents), strict=True):
            pq.write_table(pa.table({"id": np.arange(len(texts)), "text": texts}), file)
        run_here("search", folder / "output", vectors=spec, **files)
        ranked: list[list[int]] = [[] for _ in task.queries]
        for hit in pq.read_table(folder / "output" / "hits").to_pylist():
            ranked[hit["query_id"]].append(hit["document_id"])
    return ranked


def compare(task: Task, spec: str) -> None:
    bm25 = bm25_scores(task)
    cosines = embeddings(task.queries, "query", spec) @ embeddings(task.documents, "passage", spec).T
    rankings = [best_ten(bm25), best_ten(cosines), best_ten(fused(bm25, cosines)), searched(task, spec)]
    values = 100 * np.array([list(map(task.measure, ranking, task.grades)) for ranking in rankings])
    parts = {
        "Development": task.is_development,
        "Held out": ~task.is_development,
        "All": np.ones(len(task.queries), bool),
    }
    for name, part in parts.items():
        leads = values[-1, part] - values[-2, part]
        error = leads.std(ddof=1) / len(leads) ** 0.5
        means = (f"{mean:.1f}" for mean in values[:, part].mean(axis=1))
        print_row(task.name, f"{name} ({len(leads):,})", *means, f"{leads.mean():+.1f} ± {error:.1f}")


def main() -> None:
    options = arguments(__doc__).parse_args()
    tasks = [
        judged_task(options.data, "scifact", ["title", "text"]),
        judged_task(options.data, "cranfield", ["text"]),  # which starts with the title
        *xquad_tasks(options.data),
    ]
    print_header("Work", "Queries", "BM25", "Encoder", "Rank fusion", "`search`", "Over fusion, ± standard error")
    for task in tasks:
        compare(task, options.vectors)


if __name__ == "__main__":
    main()
