"""Label the documents in `incoming/day=DAY/`, match them against those of earlier days, and add them to the index.

A retry or a backfill replaces the day's results, searches only the days before it, and adds no document twice.
On a day that has drifted, only the task `drift` fails, and it is not retried.
"""

from datetime import UTC, datetime

from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable
from swmd_jobs import DATA, DAY, DEFAULT_ARGS, drift, swmd

DOCUMENTS = f"{DATA}/incoming/day={DAY}"
LABELS = f"{DATA}/labels/day={DAY}"
MATCHES = f"{DATA}/matches/day={DAY}"
INDEX = f"{DATA}/index"
RESULT = {"overwrite": True, "skip_if_empty": True}

with DAG(
    "swmd_daily",
    doc_md=__doc__,
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),  # a day's run starts when the day is over
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    tags=["swmd"],
):
    predict = swmd("predict", input=DOCUMENTS, model=f"{DATA}/model", output=LABELS, fail_on_drift=True, **RESULT)
    match = swmd("neighbors", queries=DOCUMENTS, index=INDEX, before_batch=DAY, output=MATCHES, **RESULT)
    append = swmd("index", input=DOCUMENTS, output=INDEX, batch=DAY, append=True, skip_if_empty=True)
    predict >> match >> append
    drift(predict.output, LABELS)
