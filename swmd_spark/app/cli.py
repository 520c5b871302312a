"""The `swmd` command."""

import argparse
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from swmd_spark import __version__
from swmd_spark.app.config import read_config
from swmd_spark.errors import Drifted, InputError, Skipped, suggest
from swmd_spark.failures import abandon_tasks_at_exit, explain_failure
from swmd_spark.options import Option, Settings, options_of
from swmd_spark.settings import commands
from swmd_spark.settings.commands import JobOptions
from swmd_spark.settings.compare import CompareOptions
from swmd_spark.settings.dedup import DedupOptions
from swmd_spark.settings.explaining import ReportOptions
from swmd_spark.settings.link import LinkOptions
from swmd_spark.settings.promote import PromoteOptions
from swmd_spark.settings.search import SearchOptions
from swmd_spark.settings.sparse import TrainSparseOptions


class Command(NamedTuple):
    options: type[Settings]  # with JobOptions, the function takes a Job as well
    function: str  # module:name in this package; imported late, so that --help and wrong calls are instant
    help: str


COMMANDS = {
    "demo": Command(
        commands.DemoOptions, "demo:demo", "Train, evaluate and report on the installed SciPy's docstrings."
    ),
    "train": Command(commands.TrainOptions, "train:train", "Learn a distance from classes, pairs or plain text."),
    "train-sparse": Command(
        TrainSparseOptions, "train:train_sparse", "Learn a structured-sparse bag-of-words classifier."
    ),
    "predict": Command(commands.PredictOptions, "predict:predict", "Label documents with a model."),
    "evaluate": Command(commands.EvaluateOptions, "predict:evaluate", "Score a model on labelled documents or pairs."),
    "explain": Command(
        commands.ExplainOptions, "explain:explain", "Write why documents are close, and why a label was given."
    ),
    "report": Command(ReportOptions, "report:report", "Write one web page that shows how a model does, and why."),
    "promote": Command(PromoteOptions, "promote:promote", "Put a model in service, if it is no worse."),
    "distances": Command(commands.DistancesOptions, "distances:distances", "Write distances for listed or all pairs."),
    "neighbors": Command(commands.NeighborsOptions, "neighbors:neighbors", "Find each query's nearest documents."),
    "search": Command(SearchOptions, "search:search", "Rank the documents that answer each short query."),
    "index": Command(commands.IndexOptions, "index:index", "Store a prepared corpus for searching, or add to one."),
    "dedup": Command(DedupOptions, "dedup:dedup", "Drop the rows that repeat others, or another set."),
    "link": Command(LinkOptions, "link:link", "Find the rows of two tables that describe the same thing."),
    "compare": Command(CompareOptions, "compare:compare", "Train, tune and score many methods on the same rows."),
    "pack": Command(commands.PackOptions, "pack:pack", "Pack this environment for spark-submit --archives."),
}


_STOPS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []  # the signal that asked this process to stop


def _stop(number: int, _: object) -> NoReturn:
    """Unwind, so that drafts are removed. py4j gives up a call that is under way only for KeyboardInterrupt."""
    signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the clean-up
    logging.disable()  # py4j would log a traceback
    if servers := sys.modules.get("socketserver"):  # and so would pyspark's server, once the JVM has hung up
        servers.BaseServer.handle_error = lambda *_: None
    _received.append(number)
    raise KeyboardInterrupt


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _StoreOnce(argparse.Action):
    """Stores an option's one value. argparse's own action would silently keep the last of several."""

    def __call__(self, _: Any, namespace: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if earlier is not None and earlier != value:
            raise InputError(f"{flag} takes one value, and was given both {earlier!r} and {value!r}. Leave one out.")
        setattr(namespace, self.dest, value)


def describe(declared: Option) -> str:
    """Return an option's help, with its default."""
    if declared.required:
        return f"{declared.help} Required."
    silent = declared.default in (None, ()) or declared.kind is bool
    return declared.help if silent else f"{declared.help} Default: {declared.default}."


def placeholder(declared: Option) -> str:
    """Return what stands for an option's value in help."""
    return declared.metavar or "|".join(declared.choices) or {int: "N", float: "X", bool: ""}.get(declared.kind, "TEXT")


def _add_flag(parser: argparse.ArgumentParser, declared: Option) -> None:
    how: dict[str, Any]
    if declared.kind is bool:
        how = {"action": "store_true"}
    elif declared.kind is tuple:
        how = {"action": "append", "metavar": placeholder(declared)}
    else:
        how = {"action": _StoreOnce, "metavar": placeholder(declared), "type": declared.kind}
    parser.add_argument(declared.flag, help=describe(declared).replace("%", "%%"), default=argparse.SUPPRESS, **how)


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    """Return a parser that lists every command, and knows the flags of those that the arguments name."""
    parser = _Parser(prog="swmd", description="Learn, search and classify by Word Mover's Distance on Apache Spark.")
    parser.add_argument("--version", action="version", version=f"swmd-spark {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        if name not in arguments:
            continue
        for declared in sorted(options_of(command.options), key=lambda declared: not declared.required):
            _add_flag(subparser, declared)
        subparser.add_argument(
            "--config", action=_StoreOnce, metavar="FILE.toml", help="Any of these options, under its flag's name."
        )
    return parser


def parse(arguments: Sequence[str]) -> tuple[str, Settings]:
    """Return the command's name and options. A flag beats the settings file, which beats the default."""
    namespace, unknown = _parser(arguments).parse_known_args(arguments)
    flags = vars(namespace)
    name = flags.pop("command")
    config = flags.pop("config")
    declared = options_of(COMMANDS[name].options)
    if unknown:
        wrong = unknown[0].partition("=")[0]
        nearest = suggest(wrong, (each.flag for each in declared))
        raise InputError(f"`swmd {name}` does not take {wrong}.{nearest} See `swmd {name} --help`.")
    values = read_config(config, declared) if config else {}
    accumulating = {each.name for each in declared if each.kind is tuple and each.accumulates}
    for key, value in flags.items():
        values[key] = (*values.get(key, ()), *value) if key in accumulating else value
    if missing := [each.flag for each in declared if each.required and each.name not in values]:
        raise InputError(f"`swmd {name}` needs {' and '.join(missing)}. See `swmd {name} --help`.")
    return name, COMMANDS[name].options(**values)


def _run(name: str, options: Settings) -> None:
    module, _, function = COMMANDS[name].function.partition(":")
    command = getattr(importlib.import_module(f"swmd_spark.app.{module}"), function)
    if not isinstance(options, JobOptions):
        print(command(options))
        return
    from swmd_spark.app.running import run_job

    print(run_job(name, command, options))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    options = None
    try:
        name, options = parse(arguments)
        _run(name, options)
    except Skipped as reason:
        print(f"Nothing was written: {reason}.")
    except Drifted as drifted:
        print(drifted.message)
        print("swmd: the batch has drifted. Its output is complete.", file=sys.stderr)
        return 3
    except (KeyboardInterrupt, Exception) as error:
        if _received or isinstance(error, KeyboardInterrupt):  # a JVM that got the signal too fails the clean-up
            print("swmd: interrupted.", file=sys.stderr)
            return 128 + (_received[0] if _received else signal.SIGINT)
        if getattr(options, "verbose", False):
            traceback.print_exc()
        status, message = explain_failure(error)
        print(f"swmd: error: {message}", file=sys.stderr)
        return status
    return 0


def main(command: str | None = None) -> None:
    """Run the command line. A launcher names its command. Success returns: some platforms take any exit for failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a job that is done must not fail on a letter that the locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    _received.clear()
    heeded = [number for number in _STOPS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, _stop) for number in heeded if in_main_thread}
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # or its idle threads spin for 0.1 s after each product
    gc.set_threshold(100_000)  # a small job is mostly imports, which make many objects and no garbage
    status = run([command, *sys.argv[1:]] if command else sys.argv[1:])
    if "torch" not in sys.modules:  # whose compiler would report the frozen objects as leaks
        gc.freeze()  # or Python would walk them all again as it exits
    if not _received:
        for number, handler in before.items():
            signal.signal(number, handler)
    if status:
        abandon_tasks_at_exit(status)
        sys.exit(status)
