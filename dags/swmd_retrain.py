"""Train a model on `labelled/`, evaluate it, and put it in service at `model/` if it is no worse than the one there."""

from datetime import UTC, datetime

from airflow.sdk import DAG
from swmd_jobs import DATA, DAY, DEFAULT_ARGS, swmd

LABELLED = f"{DATA}/labelled"
CANDIDATE = f"{DATA}/candidates/day={DAY}"

with DAG(
    "swmd_retrain",
    doc_md=__doc__,
    schedule="@weekly",
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args=DEFAULT_ARGS,
    tags=["swmd"],
):
    (
        swmd("train", input=LABELLED, output=CANDIDATE, resume=True, overwrite=True)
        >> swmd("evaluate", input=LABELLED, model=CANDIDATE, output=f"{DATA}/scores/day={DAY}", overwrite=True)
        >> swmd("promote", input=LABELLED, model=CANDIDATE, output=f"{DATA}/model")
    )
