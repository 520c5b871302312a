"""Spark Connect: reach a server, and send it the files on the client's disk, which it cannot see."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from swmd_spark.columns import Types
from swmd_spark.engine.rows import PROBLEM, Rows, Source
from swmd_spark.engine.spark.versions import require_supported
from swmd_spark.errors import InputError, SwmdError
from swmd_spark.io.discovery import DataFile
from swmd_spark.options import option_name

MOST_SENT_BYTES = 256 << 20  # of an input's files
BY_NAME = "Give it as table:NAME or as 'table:parquet.`URI`', which the server reads, or use spark-submit."
_ANSWER_SECONDS = 10


def connect(url: str, conf: Mapping[str, str]) -> SparkSession:
    """Open a session, with those settings that a client may change. pyspark alone would call for ten minutes."""
    require_supported(remote=True)
    try:
        import grpc
        from pyspark.sql.connect.client import DefaultChannelBuilder
    except ImportError:
        raise SwmdError("Spark Connect needs the extra 'connect'. Install it with: pip install '.[connect]'") from None
    if url.startswith("sc://"):  # and not `local`, for which pyspark starts a server
        try:
            address = DefaultChannelBuilder(url)
        except ValueError:  # its message would show a token
            raise InputError("A Spark Connect URL is sc://HOST:PORT, or sc://HOST:PORT/;KEY=VALUE.") from None
        with address.toChannel() as channel:
            try:
                grpc.channel_ready_future(channel).result(_ANSWER_SECONDS)
            except grpc.FutureTimeoutError:
                raise SwmdError(
                    f"No Spark Connect server answers at {address.endpoint}. "
                    f"Check {option_name('master')} or SPARK_REMOTE."
                ) from None
    spark = SparkSession.builder.remote(url).getOrCreate()
    for key, value in conf.items():
        with suppress(AnalysisException):
            spark.conf.set(key, value)
    return spark


def refuse_large(files: Iterable[DataFile]) -> None:
    if sum(file.size for file in files) > MOST_SENT_BYTES:
        raise InputError(
            f"Over Spark Connect the client sends its input files, and these are over {MOST_SENT_BYTES >> 20} MiB. "
            f"Put the input where the cluster can read it. {BY_NAME}"
        )


@dataclass(frozen=True, eq=False)
class ClientSource(Source):
    """A table that the client reads. Only the columns that a job or its filter names are sent."""

    here: Source
    send: Callable[[pa.Table], Source]

    @property
    def types(self) -> Types:  # type: ignore[override]
        return self.here.types

    @property
    def size(self) -> int:  # type: ignore[override]
        return self.here.size

    def rows(self, columns: Mapping[str, str], where: str | None = None, *, spread: bool = True) -> Rows:
        named = (where or "").replace("``", "`").lower()
        wanted = (name for name in self.types if name in (*columns.values(), PROBLEM) or name.lower() in named)
        table = self.here.rows({name: name for name in wanted}, spread=False).collect()
        return self.send(table).rows(columns, where, spread=spread)
