"""A user's Parquet files, read by the local engine as Spark reads them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from swmd_spark.columns import Batch, Types, as_batch
from swmd_spark.engine.local_rows import BATCH_ROWS, Part
from swmd_spark.errors import InputError
from swmd_spark.files import parquet
from swmd_spark.files.discovery import DataFile
from swmd_spark.files.partitions import partition_types, partition_value


@contextmanager
def _reading(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{file.place} cannot be read: {str(error).strip().rstrip('.')}. "
            "The file is damaged, or not in the format that its name says."
        ) from None


class ParquetFiles:
    """Columns are matched across files by name, in any letter case. A file that lacks one has NULL there."""

    def __init__(self, files: Sequence[DataFile]) -> None:
        self._files, self._partitions = [file for file in files if file.size], partition_types(files)
        found: dict[str, tuple[str, pa.DataType]] = {}
        for file in self._files:
            with _reading(file), parquet.open_file(str(file.place)) as opened:
                own = parquet.column_types(opened)
                names = [name.lower() for name in opened.schema_arrow.names]
            if repeated := next((name for name in names if names.count(name) > 1), None):
                raise InputError(f"{file.place} has two columns named {repeated!r}. Rename one.")
            for name, kind in own.items():
                spelling, earlier = found.setdefault(name.lower(), (name, kind))
                if pa.null() not in (kind, earlier) and kind != earlier:
                    raise InputError(
                        f"The column {name!r} is {kind} in {file.place}, and {earlier} in the files before it. "
                        "Give the files the same column names and types."
                    )
                found[name.lower()] = spelling, earlier if kind == pa.null() else kind
        found |= {name.lower(): (name, kind) for name, kind in self._partitions.items()}
        self.types: Types = dict(found.values())

    def parts(self, names: Collection[str]) -> list[Part]:
        return [partial(self._read, file, {name: self.types[name] for name in names}) for file in self._files]

    def _read(self, file: DataFile, types: Types) -> Iterator[Batch]:
        folders = {name: partition_value(file.partitions.get(name), kind) for name, kind in self._partitions.items()}
        wanted = {name.lower(): name for name in types if name not in folders}
        with _reading(file), parquet.open_file(str(file.place)) as opened:
            stored = [name for name in opened.schema_arrow.names if name.lower() in wanted]
            for batch in opened.iter_batches(BATCH_ROWS, columns=stored):
                columns = {name: pa.repeat(value, len(batch)) for name, value in folders.items()}
                columns |= {wanted[name.lower()]: batch[name] for name in stored}
                yield as_batch(columns or {"": pa.nulls(len(batch))}, types)
