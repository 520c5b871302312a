"""Word vectors in Parquet, with the columns `word` and `vector`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from swmd_spark.arrays import F32, I64
from swmd_spark.columns import lists_to_matrix
from swmd_spark.errors import InputError
from swmd_spark.progress import Progress
from swmd_spark.settings.limits import MOST_DIMENSIONS
from swmd_spark.text.vector_source import Found, Matcher, VectorSource


class ParquetVectors(VectorSource):
    def lookup(self, words: Sequence[str], progress: Progress) -> Found:
        matcher = Matcher(words, self.fold)
        rows = self._catalogued(words)
        try:
            if rows is None:
                self.memo["dimensions"] = self._match_all(matcher)
                self.memo["catalogue"] = matcher.catalogue
            else:
                self._match_rows(matcher, rows)
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"The vectors in {self.spec} cannot be read: {error}. Write them again.") from None
        return matcher.found(self.memo["dimensions"] or 1)

    def _match_all(self, matcher: Matcher) -> int:
        """Check every vector, and return their size."""
        dimensions = 0
        rows = 0
        for file, names in self._files():
            for batch in file.iter_batches(8192, columns=names):
                lengths = pc.list_value_length(batch[names[1]]).fill_null(0).to_numpy()
                dimensions = dimensions or int(lengths[0])
                self._check(lengths <= MOST_DIMENSIONS, rows, f"has more than {MOST_DIMENSIONS} dimensions, the limit")
                self._check((lengths == dimensions) & (lengths > 0), rows, "has a wrong length")
                vectors = lists_to_matrix(batch[names[1]])
                self._check(np.isfinite(vectors).all(axis=1), rows, "has a value that is not a finite number")
                _offer(matcher, batch[names[0]], vectors)
                rows += len(batch)
        return dimensions

    def _match_rows(self, matcher: Matcher, rows: I64) -> None:
        """Read only the row groups that have these rows. The last one is kept, since many files have only one."""
        first = 0
        for file, names in self._files():
            for group in range(file.num_row_groups):
                stop = first + file.metadata.row_group(group).num_rows
                if len(own := rows[(first <= rows) & (rows < stop)]):
                    start, table = self.memo.get("group", (None, None))
                    if start != first:
                        table = file.read_row_group(group, names)
                    self.memo["group"] = first, table
                    table = table.take(own - first)
                    _offer(matcher, table[names[0]], lists_to_matrix(table[names[1]]))
                first = stop

    def _check(self, good: np.ndarray | np.bool_, rows_before: int, problem: str) -> None:
        if not good.all():
            raise InputError(f"The vector on row {rows_before + good.argmin() + 1} of {self.spec} {problem}. Mend it.")

    def _files(self) -> Iterator[tuple[pq.ParquetFile, list[str]]]:
        """Yield each file, with its names for the two columns."""
        for path in self.files:
            with pq.ParquetFile(path) as file:
                fields = {field.name.lower(): field for field in file.schema_arrow}
                values = getattr(fields["vector"].type, "value_type", pa.null()) if "vector" in fields else pa.null()
                if "word" not in fields or not (pa.types.is_floating(values) or pa.types.is_integer(values)):
                    raise InputError(
                        f"The vectors in {self.spec} need the columns word (text) and vector (a list of numbers). "
                        f"They have: {', '.join(f'{field.name} ({field.type})' for field in fields.values())}."
                    )
                yield file, [fields["word"].name, fields["vector"].name]


def _offer(matcher: Matcher, entries: pa.Array | pa.ChunkedArray, vectors: F32) -> None:
    for at, entry in enumerate(entries.cast(pa.string()).fill_null("").to_pylist()):
        if takers := matcher.takers(entry):
            matcher.give(entry, takers, vectors[at].copy())
