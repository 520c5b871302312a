"""An index in this process: open it once, then search it and change it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from joblib import effective_n_jobs

from swmd_spark.columns import TEXT, in_order
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.documents.row_counts import check_rejected, summary_of, write_rejects
from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.index import changes
from swmd_spark.index.changes import Change
from swmd_spark.index.index import StoredIndex
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.kernels import warming
from swmd_spark.local.arguments import (
    Location,
    Table,
    Texts,
    as_column,
    as_contents,
    as_settings,
    metadata_columns,
    on_disk,
    text_columns_of,
)
from swmd_spark.local.found import Hit, as_hit, as_neighbor
from swmd_spark.options import options_of
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.passages.ranking import find_hits
from swmd_spark.search.passages.sources import PassageCorpus
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.settings.inputs import DEFAULT_MAX_REJECTED
from swmd_spark.settings.search import RankingSettings
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target
from swmd_spark.text.contents import Content
from swmd_spark.wording import in_callers_terms

_NAMES = {each.name: each.name for each in (*options_of(DistanceOptions), *options_of(SearchSettings))} | {
    "input": "texts",
    "output": "path",
    "overwrite": "overwrite=True",
    "upsert": "upsert()",
    "within": "within",
    "text_column": "text_column",
    "keep_columns": "columns",
    "id_column": "ids",
    "max_rejected": "max_rejected",
    "compact": "compact()",
    "passages": "passages=True",
    "explain": "explain",
}


class Index:
    """The folder that `swmd index` writes, on the local disk.

    It answers as the index stood when it was opened, last changed through this object, or refreshed. Threads may
    search it at once, also while it is being changed.
    """

    def __init__(self, *, place: Place, stored: StoredIndex, moved_vectors: str | None, n_jobs: int) -> None:
        """Use `open` or `create`."""
        self._place = place
        self._snapshot = _Snapshot(stored)
        self._moved_vectors = moved_vectors
        self._n_jobs = n_jobs

    @classmethod
    def open(cls, path: Location, *, moved_vectors: Location | None = None, n_jobs: int = -1) -> Self:
        """Open an index. `moved_vectors` says where its vectors are now, if they have moved."""
        place = LocalPlace(on_disk(path))
        moved = os.fspath(moved_vectors) if moved_vectors else None
        warming.prepare("search")
        with _engine(n_jobs) as engine:
            stored = StoredIndex.open(place).reopened(engine, moved)
            if stored.corpus(engine).has_lists:
                warming.prepare("lists")
        if stored.passage_settings:
            warming.prepare("passages")
        if stored.distance.context:
            warming.prepare("context")
        return cls(place=place, stored=stored, moved_vectors=moved, n_jobs=n_jobs)

    @classmethod
    def create(
        cls,
        path: Location,
        texts: Texts,
        ids: Sequence[Any],
        *,
        labels: Sequence[Any] | None = None,
        columns: Table | None = None,
        batch: str | None = None,
        max_rejected: float = DEFAULT_MAX_REJECTED,
        text_column: str | Sequence[str] | None = None,
        passages: bool = False,
        overwrite: bool = False,
        n_jobs: int = -1,
        **distance: Any,
    ) -> Self:
        """Write an index, and open it. `distance` has options of `swmd index`, such as `model` or `vectors`.

        `texts` may be a DataFrame, if `text_column` names one or more of its columns. The index remembers them.
        With `passages`, it also stores what `ask` needs.
        """
        with _engine(n_jobs) as engine:
            options = as_settings(DistanceOptions, distance)
            inputs = [LocalPlace(each) for each in (options.model, options.vectors) if each]
            inputs = [each for each in inputs if each.exists()]
            target = Target(LocalPlace(on_disk(path)), overwrite=overwrite, inputs=inputs)
            names = text_columns_of(texts, text_column)
            if not names and options.model:
                names = SavedFolder(LocalPlace(options.model), "model", checked=False).text_columns
            source = _documents(engine, texts, ids, labels, columns, max_rejected, names)
            writer = _CallWriter(engine, max_rejected, dataclasses.asdict(options))
            change = changes.build(writer, target, options, source, batch, passages=passages)
            assert change is not None
            _warn_of_rejects(engine, change)
        return cls.open(path, moved_vectors=options.moved_vectors, n_jobs=n_jobs)

    def __len__(self) -> int:
        return self._snapshot.index.count

    def __repr__(self) -> str:
        return f"Index({str(self._place)!r}): {len(self):,} documents"

    def __reduce__(self) -> Any:
        """A pickle holds only the path, so its copy opens the folder as that then stands."""
        reopen = functools.partial(type(self).open, moved_vectors=self._moved_vectors, n_jobs=self._n_jobs)
        return reopen, (str(self._place),)

    def search(
        self,
        queries: str | Texts,
        k: int | None = None,
        *,
        within: Table | None = None,
        where: str | None = None,
        before_batch: str | None = None,
        **settings: Any,
    ) -> Any:
        """Return a text's nearest documents, as a list of `Neighbor`; or for a list of texts, such a list for each.

        `within` gives some of the index's `columns` a value, or one for each query, that the documents must have.
        `where` is a filter in SQL. `settings` are those of `swmd neighbors`: `max_distance`, `shortlist`, `solver` and
        Sinkhorn's. A text with no known word has no neighbours.
        """
        snapshot = self._snapshot
        contents = self._query_contents(queries)
        with _engine(self._n_jobs) as engine:
            if unfit := {"exclude_self", "recall"} & settings.keys():
                raise InputError(f"{min(unfit)} is only for `swmd neighbors`. Leave it out.")
            wanted = as_settings(SearchSettings, settings | {"k": k})
            source, group_columns = _queries(engine, contents, within)
            corpus = snapshot.corpus(where, before_batch).within(group_columns)
            distance, (prepared,) = snapshot.index.distance.prepare(engine, [source])
            every_query = dataclasses.replace(prepared.corpus, documents=prepared.source.rows)  # rejected ones too
            rows = distance.neighbors(engine, every_query, corpus, wanted).rows.select("id", "neighbors").collect()
        found = [list(map(as_neighbor, each or ())) for each in in_order(rows, ["id"])["neighbors"].to_pylist()]
        return found[0] if isinstance(queries, str) else found

    def ask(
        self,
        queries: str | Texts,
        k: int = 10,
        *,
        within: Table | None = None,
        where: str | None = None,
        before_batch: str | None = None,
        **settings: Any,
    ) -> Any:
        """Return the documents that answer a short query, as a list of `Hit`; or for a list of queries, one for each.

        This is `swmd search`, and needs an index with `passages`. The filters are those of `search`. `settings` are
        `context_weight` and `explain`.
        """
        snapshot = self._snapshot
        contents = self._query_contents(queries)
        with _engine(self._n_jobs) as engine:
            wanted = as_settings(RankingSettings, settings | {"k": k})
            reader = snapshot.index.passage_reader()
            source, group_columns = _queries(engine, contents, within)
            passages = snapshot.passages(where, before_batch)
            rows = find_hits(engine, reader, source, passages, wanted, group_columns).rows.collect()
        found: list[list[Hit]] = [[] for _ in contents]
        for row in in_order(rows, ["rank"]).to_pylist():
            found[row["query_id"]].append(as_hit(row))
        return found[0] if isinstance(queries, str) else found

    def add(
        self,
        texts: Texts,
        ids: Sequence[Any],
        *,
        labels: Sequence[Any] | None = None,
        columns: Table | None = None,
        batch: str | None = None,
        max_rejected: float = DEFAULT_MAX_REJECTED,
    ) -> dict[str, int]:
        """Add the documents that are new, and return the counts. An id that has other content here is refused."""
        with _engine(self._n_jobs) as engine:
            source = _documents(engine, texts, ids, labels, columns, max_rejected, self._text_columns)
            attempt = functools.partial(changes.add, source=source, batch=batch, replacing=False)
            return self._change(_CallWriter(engine, max_rejected), attempt)

    def upsert(
        self,
        texts: Texts,
        ids: Sequence[Any],
        *,
        labels: Sequence[Any] | None = None,
        columns: Table | None = None,
        batch: str | None = None,
        max_rejected: float = DEFAULT_MAX_REJECTED,
    ) -> dict[str, int]:
        """Do as `add` does, but replace the documents whose ids come back with other content."""
        with _engine(self._n_jobs) as engine:
            source = _documents(engine, texts, ids, labels, columns, max_rejected, self._text_columns)
            attempt = functools.partial(changes.add, source=source, batch=batch, replacing=True)
            return self._change(_CallWriter(engine, max_rejected), attempt)

    def delete(self, ids: Sequence[Any]) -> dict[str, int]:
        """Take documents out of every later search. They stay on disk until `compact`."""
        values = as_column(ids, None, "ids").drop_null()
        nulls = pa.nulls(len(values), TEXT)
        with _engine(self._n_jobs) as engine:
            rows = engine.table(pa.table({"id": values, "reason": nulls, "detail": nulls}))
            return self._change(_CallWriter(engine), functools.partial(changes.delete, ids=rows))

    def compact(self) -> dict[str, int]:
        """Rewrite the index as one part, without what was deleted or replaced."""
        with _engine(self._n_jobs) as engine:
            return self._change(_CallWriter(engine), changes.compact)

    def refresh(self) -> None:
        """Take in what other programs have done to the index."""
        with _engine(self._n_jobs) as engine:
            self._refreshed(engine)

    @property
    def _text_columns(self) -> tuple[str, ...]:
        return self._snapshot.index.text_columns

    def _query_contents(self, queries: str | Texts) -> list[Content]:
        return as_contents([queries] if isinstance(queries, str) else queries, "queries", self._text_columns)

    def _change(
        self, writer: "_CallWriter", attempt: Callable[["_CallWriter", StoredIndex], Change | None]
    ) -> dict[str, int]:
        change = changes.until_done(self._place, lambda: attempt(writer, self._refreshed(writer.engine)))
        self._refreshed(writer.engine)
        _warn_of_rejects(writer.engine, change)
        return change.documents.as_dict() | {"rejected": sum(each.rejected for each in change.input_counts)}

    def _refreshed(self, engine: Engine) -> StoredIndex:
        known = self._snapshot.index
        index = StoredIndex.open(self._place, known)
        if index.segments != known.segments:
            if not index.distance.source:
                index = index.reopened(engine, self._moved_vectors)
            self._snapshot = _Snapshot(index)
        return index


class _Snapshot:
    """An index as it stood, with the corpora that were last asked of it."""

    def __init__(self, index: StoredIndex) -> None:
        self.index = index
        self.corpus = functools.lru_cache(maxsize=8)(functools.partial(_corpus, index))
        self.corpus(None, None)  # now, since a compaction may take away the files of one that is not mapped
        self.passages = functools.lru_cache(maxsize=8)(functools.partial(_passages, index))
        if index.passage_settings:
            self.passages(None, None)


def _corpus(index: StoredIndex, where: str | None, before_batch: str | None) -> Corpus:
    if before_batch:
        index = index.before(before_batch)
    with _engine(1) as engine:
        corpus = index.corpus(engine, where)
        return corpus if index.stored(engine).has_intact_blocks(engine) else corpus.gathered()


def _passages(index: StoredIndex, where: str | None, before_batch: str | None) -> PassageCorpus:
    if before_batch:
        index = index.before(before_batch)
    with _engine(1) as engine:
        return index.passages(engine, where)


@dataclasses.dataclass
class _CallWriter:
    engine: Engine
    max_rejected: float = 1.0
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    def draft(self, beside: Place) -> Draft:
        return Draft(beside)

    def complete(self, draft: Draft, change: Change) -> None:
        check_rejected(change.input_counts, self.max_rejected)
        write_rejects(draft, change.input_counts)
        results = {"documents": change.documents.as_dict()}
        draft.finish(summary_of(self.engine, "index", change.input_counts, self.settings, results))


@contextmanager
def _engine(n_jobs: int) -> Iterator[Engine]:
    with in_callers_terms(_NAMES) as progress, LocalEngine(progress, effective_n_jobs(n_jobs)) as engine:
        yield engine


def _queries(engine: Engine, contents: list[Content], within: Table | None) -> tuple[Input, list[str]]:
    """Return the queries with the columns of `within`, and those columns' names. A single value is for every query."""

    def for_each_query(value: Any) -> Any:
        is_single = isinstance(value, str | bytes) or not hasattr(value, "__len__")
        return [value] * len(contents) if is_single else value

    groups = {} if within is None else {name: for_each_query(within[name]) for name in within}
    return of_contents(engine, contents, **metadata_columns(groups, len(contents), "within")), list(groups)


def _documents(
    engine: Engine,
    texts: Texts,
    ids: Any,
    labels: Any,
    columns: Table | None,
    max_rejected: float,
    text_columns: tuple[str, ...],
) -> Input:
    if not 0 <= max_rejected <= 1:
        raise InputError(f"max_rejected must be from 0 to 1, not {max_rejected!r}.")
    contents = as_contents(texts, "texts", text_columns)
    singles = {"id": as_column(ids, len(contents), "ids")}
    if labels is not None:
        singles["label"] = as_column(labels, len(contents), "labels")
    if nested := [name for name, values in singles.items() if pa.types.is_nested(values.type)]:
        raise InputError(f"{nested[0]}s must be single values, not {singles[nested[0]].type}.")
    if singles["id"].null_count or pc.count_distinct(singles["id"]).as_py() < len(contents):
        raise InputError("ids must all be there, and differ from one another. Give each text its own.")
    metadata = metadata_columns(columns, len(contents), "columns")
    return of_contents(
        engine,
        contents,
        skip_text_checks=False,
        max_rejected=max_rejected,
        text_columns=text_columns,
        **singles,
        **metadata,
    )


def _warn_of_rejects(engine: Engine, change: Change) -> None:
    for counts in change.input_counts:
        if counts.rejected:
            first = counts.rejected_rows.first(1, ["id"])["id"][0].as_py()
            engine.progress.warn(
                f"{counts.rejected:,} rows were left out ({counts.by_reason()}), such as the id {first!r}."
            )
