"""Print, as JSON, the median seconds of single calls on a model of twitter. `release.py` runs this for each side.

It uses only the public interface. Arguments: the data folder, and the vectors.
"""

import json
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Callable

import pandas as pd
from pyspark.sql import SparkSession

from swmd_spark import SupervisedWMDModel, local


def median_seconds(call: Callable[[str], object], texts: list[str]) -> float:
    seconds = []
    for text in texts:
        started = time.perf_counter()
        call(text)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[2:])  # the first calls load kernels and start workers


def main(data: str, vectors: str) -> None:
    rows = pd.read_parquet(f"{data}/twitter.parquet").query("split == 'train'")
    model, known = local.SupervisedWMD(vectors=vectors, method="swcd").fit(rows.text, rows.label), list(rows.text[:40])
    times = {
        "local predict": median_seconds(lambda text: model.predict([text]), known),
        "local predict, a new word": median_seconds(
            lambda text: model.predict([f"{text} {uuid.uuid4().hex[:6]}"]), known
        ),
    }
    spark = SparkSession.builder.master("local[*]").config("spark.driver.host", "127.0.0.1").getOrCreate()
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/model")
        loaded = SupervisedWMDModel.load(f"{folder}/model")

    def transform(text: str) -> object:
        return loaded.transform(spark.sql("SELECT :text AS text", {"text": text})).collect()

    print(json.dumps(times | {"Spark ML transform of one row": median_seconds(transform, known[:9])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
