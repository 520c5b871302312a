"""How many cores a cluster will have, which at the start of a job is more than it has."""

from collections.abc import Callable

# Of a cluster that grows with demand. Its limit is often none at all, and long stages still make it grow further.
_MOST_AWAITED = 64


def awaited_cores(setting: Callable[[str], str | None]) -> int:
    """Return the tasks that can run at once on the executors that Spark's settings ask for, or 0 if they do not say."""

    def number(key: str, default: int) -> int:
        return int(setting(f"spark.{key}") or default)

    if setting("spark.default.parallelism"):  # the user has said
        return 0
    task_cores = number("task.cpus", 1)
    tasks_each = number("executor.cores", 1) // task_cores
    limit = number("cores.max", 0) // task_cores
    if (setting("spark.dynamicAllocation.enabled") or "").lower() == "true":
        executors = number("dynamicAllocation.maxExecutors", _MOST_AWAITED)
        return min(executors * tasks_each, limit or _MOST_AWAITED, _MOST_AWAITED)
    return limit or number("executor.instances", 0) * tasks_each
