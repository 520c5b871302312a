"""How the DAGs run a job. They need a Spark connection, and read these Airflow Variables:

swmd_data  the folder, on any file system that Spark reads, that holds the documents, models and results
swmd_jobs  the folder of launchers; by default `jobs/` beside `dags/`
swmd_conf  the folder with `spark.properties` and a TOML file for each job; by default `conf/` beside `dags/`
"""

import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.common.compat.sdk import AirflowException
from airflow.sdk import Connection, task

CONNECTION = "spark_default"
DATA = "{{ var.value.swmd_data }}"
# A run that an asset or a person triggered may have no logical date, and then has no `ds`.
DAY = "{{ (dag_run.logical_date or dag_run.run_after).strftime('%Y-%m-%d') }}"
_DRIFTED = re.compile(r"Error code is: 3\b")  # the provider gives an exit status only in its message
DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=5)}


def _folder(name: str) -> str:
    default = str(Path(__file__).resolve().parents[1] / name)
    return f"{{{{ var.value.get('swmd_{name}', {default!r}) }}}}"


def read_properties(path: str) -> dict[str, str]:
    """Read a file in the form of spark-defaults.conf: a key and its value on each line, with a space or = between."""
    text = re.sub(r"\\\n\s*", "", Path(path).read_text(encoding="utf-8-sig"))  # a backslash continues a line
    return dict(re.findall(r"^[ \t]*([^#!\s=:][^\s=:]*)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.MULTILINE))


class SwmdOperator(SparkSubmitOperator):
    """Gives its `properties_file` as --conf, since --properties-file makes Spark skip the cluster's own defaults."""

    def execute(self, context: Any) -> bool:
        """Return whether the job found drift. It has then published its output, so the task succeeds."""
        Connection.get(CONNECTION)  # fails if it is missing; the provider would silently submit to YARN
        self.conf = read_properties(self.properties_file)
        self.properties_file = None
        try:
            super().execute(context)
        except AirflowException as failure:
            if _DRIFTED.search(str(failure)):
                return True
            raise
        return False


@task(retries=0)
def drift(drifted: bool, labels: str) -> None:
    """Fail if `predict` found drift. No task waits for this one, so the day is seen and all its rows still go on."""
    if drifted:
        raise RuntimeError(f"The day's documents have drifted. `drift` in {labels}/summary.json says what moved.")


def swmd(command: str, **flags: str | bool) -> SparkSubmitOperator:
    """Return a task that runs a command with its settings file and these flags, which win. True is a bare flag."""
    arguments = ["--config", f"{_folder('conf')}/{command}.toml"]
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        arguments.append(flag if value is True else f"{flag}={value}")
    return SwmdOperator(
        task_id=command,
        name=f"swmd {command} {DAY}",
        conn_id=CONNECTION,
        deploy_mode="client",  # the driver reads the settings file from this machine
        application=f"{_folder('jobs')}/{command.replace('-', '_')}.py",
        application_args=arguments,
        properties_file=f"{_folder('conf')}/spark.properties",
    )
