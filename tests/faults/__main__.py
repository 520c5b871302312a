"""The fault suite. `scripts/faults` runs it, and docs/failures.md has the promises that it checks.

Every job writes over an earlier output. It must end with the result of an undisturbed run; or else fail clearly,
leave the earlier output intact, and succeed when it is run again. No hidden folder may be left in the end.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import psutil

from swmd_spark.engine.spark.session import start_session
from tests.faults.runs import Run, content, make_jobs, share_classes
from tests.faults.trials import Failed, command
from tests.servers import wait_for

CLUSTER = {"master": "local-cluster[2,1,1024]"}
MOMENTS = {
    "at the start": lambda run: True,
    "after reading": lambda run: "Reading documents: done" in run.log,
    "while searching": lambda run: "Numbering words: done" in run.log and not time.sleep(1),
    "after a checkpoint": lambda run: (
        any(stage in run.log for stage in ("start: done", "strengths: done"))
        and not time.sleep(0.4)
        and run.has_made(".swmd-checkpoint-*/*/state")
    ),
    "while writing": lambda run: run.has_made(".swmd-draft-*/[nd]*/_temporary"),
}


def kill_executor(run):
    wait_for(lambda: run.descendants("CoarseGrainedExecutorBackend"), "an executor")[0].kill()


def kill_worker(run):
    """Kill a Python worker while it computes. Workers are the children of pyspark's daemon."""

    def busy():
        daemons = run.descendants("pyspark.worker")
        with suppress(psutil.Error):
            return [each for each in daemons if each.parent() in daemons and each.status() == psutil.STATUS_RUNNING]

    wait_for(busy, "a busy Python worker")[0].kill()


def signal_driver(number, run):
    run.descendants()  # notes them, so that they are ended in the end
    run.process.send_signal(number)


def stop_group(run):
    os.killpg(run.process.pid, signal.SIGTERM)


def fill(folder):
    with suppress(OSError), (folder / "ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(1 << 16))


def fill_output_disk(run):
    run.pause(True)
    fill(run.output.parent)
    run.pause(False)


def run_here(job, output, **more):
    """Run a job to its end on the suite's own Spark, which saves starting one."""
    command(job.command, output, **{"engine": "spark"} | job.options | more)


class Suite:
    def __init__(self, folder):
        self._folder, self._jobs = folder, make_jobs(folder)
        share_classes(self._jobs["index --append"], folder / "first-index")
        start_session("faults", "local[2]", {}, verbose=False)

    @cache  # noqa: B019 (there is one suite)
    def _undisturbed(self, name, *variants):
        """Return the output after runs with the job's `earlier`, `rival` or own `options`, one after another."""
        job, output = self._jobs[name], self._folder / "-".join((self._jobs[name].command, *variants))
        if len(variants) > 1:
            shutil.copytree(self._undisturbed(name, *variants[:-1]), output)
        command(job.command, output, **job.options | getattr(job, variants[-1]))
        return output

    @contextmanager
    def _disk(self, name):
        """Yield the earlier output, on a small disk of its own."""
        (disk := self._folder / "disk").mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
        try:
            yield shutil.copytree(self._undisturbed(name, "earlier"), disk / self._jobs[name].command)
            assert not (hidden := list(disk.rglob(".swmd-*"))), f"left behind: {hidden}"
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)

    def disturb(self, name, moment, fault, **how):
        job, expected = self._jobs[name], content(self._undisturbed(name, "earlier", "options"))
        with self._disk(name) as output:
            if how.pop("temporary_disk", False):
                how["conf"] = f"spark.local.dir={output.parent / 'spark'}"
            with Run(job, output, **how) as run:
                run.reach(MOMENTS[moment])
                fault(run)
                status, log = run.status(), run.log
                if status == 143:
                    wait_for(lambda: not run.has_made(".swmd-draft-*"), "the draft to be removed", 120)
            (output.parent / "ballast").unlink(missing_ok=True)
            if content(output) == expected:
                assert status == 0 or status < 0, log
                return "Same result" if status == 0 else "The new output was already whole"
            assert status != 0 and content(output) == content(self._undisturbed(name, "earlier")), log
            outcome = self._failure(status, log)
            run_here(job, output)
            assert content(output) == expected
            resumed = '"resumed": true' in (output / "summary.json").read_text()
            return f"{outcome}; earlier output intact; the rerun {'resumed to' if resumed else 'gave'} the same result"

    @staticmethod
    def _failure(status, log):
        assert "Traceback" not in log, log
        if status in (-signal.SIGKILL, 143):
            return "Killed" if status < 0 else "Stopped, with its draft removed"
        assert log.count("swmd: error: ") == 1, log
        message = log.partition("swmd: error: ")[2]
        assert "Exception" not in message, log
        return f'Failed with "{message.partition(".")[0].partition(":")[0].partition(",")[0]}"'

    def race(self, name, moment, overwrite=True):
        """Hold a run at a moment, while a rival with the same output runs to its end."""
        job, more = self._jobs[name], {} if overwrite else {"overwrite": None}
        with self._disk(name) as output:
            if not overwrite:
                shutil.rmtree(output)
            with Run(job, output, **more) as run:
                run.reach(MOMENTS[moment])
                held = moment != "at the start"
                if held:
                    run.pause(True)
                    run_here(job, output, **job.rival | more)
                    run.pause(False)
                else:
                    with Run(job, output, **job.rival | more) as rival:
                        assert rival.status() == 0, rival.log
                status, log = run.status(), run.log
            if not overwrite:
                assert (status, content(output)) == (2, content(self._undisturbed(name, "earlier", "rival"))), log
                return 'The slower one failed with "already exists"; the other\'s output is whole'
            orders = [("rival", "options")] + ([] if held else [("options", "rival")])
            assert status == 0, log
            assert any(content(output) == content(self._undisturbed(name, "earlier", *order)) for order in orders)
            return "Both succeeded, with the result of one after the other"


def cases(suite):
    """Yield the fault, the job, the moment, and what tries them."""
    kill, stop = partial(signal_driver, signal.SIGKILL), partial(signal_driver, signal.SIGTERM)
    search, steps, shards = (
        ("neighbors", "while searching"),
        ("train", "after a checkpoint"),
        ("train-sparse", "after a checkpoint"),
    )
    reading, writing, adding = (
        ("neighbors", "after reading"),
        ("neighbors", "while writing"),
        ("index --append", "while writing"),
    )
    for fault, attempt, trials in (
        ("Executor killed", partial(suite.disturb, fault=kill_executor, **CLUSTER), [search, writing, steps, shards]),
        ("Python worker killed", partial(suite.disturb, fault=kill_worker, **CLUSTER), [reading, steps, shards]),
        ("Python worker killed, embedded", partial(suite.disturb, fault=kill_worker), [search]),
        ("Driver, SIGKILL", partial(suite.disturb, fault=kill), [search, writing, steps, shards, adding]),
        ("Driver, SIGTERM", partial(suite.disturb, fault=stop), [search, writing, shards]),
        ("Process group, SIGTERM", partial(suite.disturb, fault=stop_group), [search, writing]),
        ("Local engine, SIGKILL", partial(suite.disturb, fault=kill, engine="local"), [search]),
        ("Local engine, SIGTERM", partial(suite.disturb, fault=stop, engine="local"), [search]),
        ("spark-submit, SIGTERM", partial(suite.disturb, fault=stop, submit=True), [writing]),
        ("Output's disk full", partial(suite.disturb, fault=fill_output_disk), [reading, writing, steps, adding]),
        ("Spark's disk full too", partial(suite.disturb, fault=fill_output_disk, temporary_disk=True), [search]),
        ("Two runs", suite.race, [("neighbors", "at the start"), writing, steps, adding]),
        ("Two runs, no `--overwrite`", partial(suite.race, overwrite=False), [writing]),
    ):
        yield from ((fault, name, moment, partial(attempt, name, moment)) for name, moment in trials)


def main(wanted):
    failures = 0
    print("| Fault | Job | Moment | Outcome |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="swmd-faults-") as folder:
        for fault, name, moment, attempt in cases(Suite(Path(folder))):
            row = f"| {fault} | `{name}` | {moment} |"
            if not wanted or any(word in row for word in wanted):
                try:
                    outcome = attempt()
                except (AssertionError, Failed, subprocess.TimeoutExpired):
                    traceback.print_exc()
                    outcome, failures = "**FAILED**", failures + 1
                print(f"{row} {outcome} |", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
