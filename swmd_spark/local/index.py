"""An index in this process: open it once, then search it and change it."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc
from joblib import effective_n_jobs

from swmd_spark.columns import TEXT, in_order
from swmd_spark.documents.inputs import Input, of_contents
from swmd_spark.documents.row_counts import RowCounts, summary_of, write_rejects
from swmd_spark.engine.base import Engine
from swmd_spark.engine.local import LocalEngine
from swmd_spark.errors import InputError
from swmd_spark.index import changes as index_changes
from swmd_spark.index import index as stored
from swmd_spark.index.changes import Changed
from swmd_spark.io.places import LocalPlace, Place
from swmd_spark.kernels import warming
from swmd_spark.local.arguments import (
    Location,
    Table,
    Texts,
    as_column,
    as_contents,
    as_settings,
    kept_columns,
    on_disk,
)
from swmd_spark.options import options_of
from swmd_spark.search.corpus import Corpus
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.storage.output import Draft, Target
from swmd_spark.wording import in_callers_terms

_NAMES = {f"--{each.key}": each.name for each in (*options_of(DistanceOptions), *options_of(SearchSettings))} | {
    "--input": "texts",
    "--output": "path",
    "--overwrite": "overwrite=True",
    "--upsert": "upsert()",
    "--within": "within",
    "--keep-columns": "columns",
    "--id-column": "ids",
}


class Neighbor(NamedTuple):
    id: Any
    distance: float
    label: Any  # or None
    columns: dict[str, Any]  # that the index keeps


class Index:
    """The folder that `swmd index` writes, on the local disk.

    It answers as the index stood when it was opened, last changed through this object, or refreshed. Threads may
    search it at once, also while it is being changed.
    """

    def __init__(self, path: Location, *, moved_vectors: Location | None = None, n_jobs: int = -1) -> None:
        """Open an index. `moved_vectors` says where its vectors are now, if they have moved."""
        self._place, self._threads = LocalPlace(on_disk(path)), effective_n_jobs(n_jobs)
        self._moved = os.fspath(moved_vectors) if moved_vectors else None
        warming.prepare("search")
        with self._engine() as engine:
            self._state = _State(stored.Index.open(self._place).reopened(engine, self._moved))
        context = self._state.index.distance.context
        warming.prepare(*["lists"] * self._state.corpus(None, None).has_lists, *["context"] * bool(context))

    @classmethod
    def open(cls, path: Location, *, moved_vectors: Location | None = None, n_jobs: int = -1) -> Self:
        return cls(path, moved_vectors=moved_vectors, n_jobs=n_jobs)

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
        overwrite: bool = False,
        n_jobs: int = -1,
        **distance: Any,
    ) -> Self:
        """Write an index, and open it. `distance` has options of `swmd index`, such as `model` or `vectors`."""
        place = LocalPlace(on_disk(path))
        with _engine(effective_n_jobs(n_jobs)) as engine:
            options = as_settings(DistanceOptions, distance)
            inputs = [LocalPlace(each) for each in (options.model, options.vectors) if each]
            target = Target(place, overwrite=overwrite, inputs=[each for each in inputs if each.exists()])
            source, writer = (
                _documents(engine, texts, ids, labels, columns),
                _Writer(engine, dataclasses.asdict(options)),
            )
            _counts(engine, index_changes.build(writer, target, options, source, batch))
        return cls(path, moved_vectors=options.moved_vectors, n_jobs=n_jobs)

    def __len__(self) -> int:
        return self._state.index.count

    def __repr__(self) -> str:
        return f"Index({str(self._place)!r}): {len(self):,} documents"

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

        `within` gives kept columns a value, or one for each query, that the documents must have. `where` is a filter
        in SQL. `settings` are those of `swmd neighbors`: `max_distance`, `shortlist`, `solver` and Sinkhorn's.
        A text with no known word has no neighbours.
        """
        state, lone = self._state, isinstance(queries, str)
        contents = as_contents([queries] if isinstance(queries, str) else queries, "queries")
        with self._engine() as engine:
            if unfit := {"exclude_self", "recall"} & settings.keys():
                raise InputError(f"{min(unfit)} is only for `swmd neighbors`. Leave it out.")
            wanted = as_settings(SearchSettings, settings | {"k": k})
            corpus = state.corpus(where, before_batch).within(list(within) if within is not None else ())
            source = of_contents(
                engine, contents, **kept_columns(_repeated(within, len(contents)), len(contents), "within")
            )
            distance, (prepared,) = state.index.distance.prepare(engine, [source])
            asking = dataclasses.replace(prepared.corpus, documents=prepared.source.rows)
            rows = distance.neighbors(engine, asking, corpus, wanted).rows.select("id", "neighbors").collect()
        found = [list(map(_neighbor, each or ())) for each in in_order(rows, ["id"])["neighbors"].to_pylist()]
        return found[0] if lone else found

    def add(
        self,
        texts: Texts,
        ids: Sequence[Any],
        *,
        labels: Sequence[Any] | None = None,
        columns: Table | None = None,
        batch: str | None = None,
    ) -> dict[str, int]:
        """Add the documents that are new, and return the counts. An id that has other content here is refused."""
        return self._add((texts, ids, labels, columns), batch, replacing=False)

    def upsert(
        self,
        texts: Texts,
        ids: Sequence[Any],
        *,
        labels: Sequence[Any] | None = None,
        columns: Table | None = None,
        batch: str | None = None,
    ) -> dict[str, int]:
        """Do as `add` does, but replace the documents whose ids come back with other content."""
        return self._add((texts, ids, labels, columns), batch, replacing=True)

    def delete(self, ids: Sequence[Any]) -> dict[str, int]:
        """Take documents out of every later search. They stay on disk until `compact`."""
        values = as_column(ids, None, "ids").drop_null()
        table = pa.table({"id": values} | dict.fromkeys(("reason", "detail"), pa.nulls(len(values), TEXT)))
        with self._engine() as engine:
            return self._change(engine, functools.partial(index_changes.delete, ids=engine.table(table)))

    def compact(self) -> dict[str, int]:
        """Rewrite the index as one part, without what was deleted or replaced."""
        with self._engine() as engine:
            return self._change(engine, index_changes.compact)

    def refresh(self) -> None:
        """Take in what other programs have done to the index."""
        with self._engine() as engine:
            self._refreshed(engine)

    def _add(self, given: tuple[Any, ...], batch: str | None, *, replacing: bool) -> dict[str, int]:
        with self._engine() as engine:
            source = _documents(engine, *given)
            return self._change(
                engine, functools.partial(index_changes.add, source=source, batch=batch, replacing=replacing)
            )

    def _change(self, engine: Engine, change: Callable[["_Writer", stored.Index], Changed | None]) -> dict[str, int]:
        done = index_changes.until_done(self._place, lambda: change(_Writer(engine, {}), self._refreshed(engine)))
        self._refreshed(engine)
        return _counts(engine, done)

    def _refreshed(self, engine: Engine) -> stored.Index:
        known = self._state.index
        index = stored.Index.open(self._place, known)
        if index.segments != known.segments:
            index = index if index.distance.source else index.reopened(engine, self._moved)
            self._state = _State(index)
        return index

    def _engine(self) -> Any:
        return _engine(self._threads)


class _State:
    """An index as it stood, with the corpora that were last asked of it."""

    def __init__(self, index: stored.Index) -> None:
        self.index, self.corpus = index, functools.lru_cache(maxsize=8)(functools.partial(_corpus, index))
        self.corpus(None, None)  # now, since a compaction may take away the files of one that is not mapped


def _corpus(index: stored.Index, where: str | None, before: str | None) -> Corpus:
    with _engine(1) as engine:
        corpus = (index.before(before) if before else index).corpus(engine, where)
        return corpus if all(segment.is_mapped for segment in index.segments) else corpus.gathered()


@dataclasses.dataclass
class _Writer:
    engine: Engine
    settings: dict[str, Any]

    def draft(self, beside: Place) -> Draft:
        return Draft(beside)

    def complete(self, draft: Draft, input_counts: Sequence[RowCounts]) -> None:
        write_rejects(draft, input_counts)
        draft.finish(summary_of(self.engine, "index", input_counts, self.settings))


@contextmanager
def _engine(threads: int) -> Iterator[Engine]:
    with in_callers_terms(_NAMES) as progress, LocalEngine(progress, threads) as engine:
        yield engine


def _repeated(within: Table | None, rows: int) -> Table | None:
    def is_single(value: Any) -> bool:
        return isinstance(value, str | bytes) or not hasattr(value, "__len__")

    if within is None:
        return None
    return {name: [within[name]] * rows if is_single(within[name]) else within[name] for name in within}


def _documents(engine: Engine, texts: Texts, ids: Any, labels: Any, columns: Table | None) -> Input:
    contents = as_contents(texts, "texts")
    singles = {"id": as_column(ids, len(contents), "ids")}
    singles |= {} if labels is None else {"label": as_column(labels, len(contents), "labels")}
    if nested := [name for name, values in singles.items() if pa.types.is_nested(values.type)]:
        raise InputError(f"{nested[0]}s must be single values, not {singles[nested[0]].type}.")
    if singles["id"].null_count or pc.count_distinct(singles["id"]).as_py() < len(contents):
        raise InputError("ids must all be there, and differ from one another. Give each text its own.")
    return of_contents(engine, contents, casual=False, **singles, **kept_columns(columns, len(contents), "columns"))


def _counts(engine: Engine, done: Changed | None) -> dict[str, int]:
    assert done is not None
    rejected = sum(row_counts.rejected for row_counts in done.input_counts)
    if rejected:
        first = done.input_counts[0].rejected_rows.first(1, ["id"])["id"][0].as_py()
        engine.progress.warn(
            f"{rejected:,} rows were left out ({done.input_counts[0].by_reason()}), such as the id {first!r}."
        )
    return done.documents | {"rejected": rejected}


def _neighbor(entry: dict[str, Any]) -> Neighbor:
    return Neighbor(entry["neighbor_id"], entry["distance"], entry["neighbor_label"], entry.get("neighbor_kept") or {})
