"""Label the documents in `incoming/day=DAY/`, match them against those of earlier days, and add them to the index.

A retry or a backfill replaces the day's results, searches only the days before it, and adds no document twice.
"""

from datetime import UTC, datetime

from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable
from swmd_jobs import DATA, DAY, DEFAULT_ARGS, swmd

DOCUMENTS = f"{DATA}/incoming/day={DAY}"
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
    (
        swmd("predict", input=DOCUMENTS, model=f"{DATA}/model", output=f"{DATA}/labels/day={DAY}", **RESULT)
        >> swmd(
            "neighbors", queries=DOCUMENTS, index=INDEX, before_batch=DAY, output=f"{DATA}/matches/day={DAY}", **RESULT
        )
        >> swmd("index", input=DOCUMENTS, output=INDEX, batch=DAY, append=True, skip_if_empty=True)
    )
