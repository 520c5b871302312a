"""One run of a command: its engine, its inputs and its output folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from swmd_spark.documents.inputs import Input, read_documents
from swmd_spark.documents.reading import is_vacant
from swmd_spark.documents.row_counts import RowCounts, check_rejected, summary_of, write_rejects
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError, Skipped
from swmd_spark.io.places import Place
from swmd_spark.options import options_of
from swmd_spark.settings.commands import InputOptions, JobOptions, SkipOption
from swmd_spark.settings.inputs import ColumnSettings, name_or_list
from swmd_spark.storage.manifest import SavedFolder
from swmd_spark.storage.output import Draft, Target, standing

# What stands for an option's value in help, if that value is a path. A table's folder is read with all that is in it.
_TABLES = {"DOCS", "PAIRS", "TABLE"}
_PATHS = _TABLES | {"DIR", "FILE", "INDEX", "LIST", "MODEL", "SPEC"}


def _is_path(kind: str | None, place: Place) -> bool:
    """A LIST may be a name, such as `english`, unless it is a file. A SPEC may be an installed package."""
    if kind not in ("LIST", "SPEC"):
        return True
    entry = place.entry()
    return entry is not None and not (kind == "LIST" and entry.is_folder)


class Job:
    def __init__(self, name: str, options: JobOptions, engine: Engine) -> None:
        self.name = name
        self.options = options
        self.engine = engine
        self.facts: dict[str, Any] = {}  # the summary's entries that are particular to the command
        self.settings = dataclasses.asdict(options)  # for the summary; a command may settle some of them
        self.settings["conf"] = sorted(options.spark_properties())  # only the keys, since values may be secrets
        if isinstance(options, ColumnSettings):
            self.settings["text_column"] = name_or_list(options.text_column)

    def read_input(self, options: InputOptions, **how: Any) -> Input:
        """Read --input. `how` is as for `read_documents`."""
        how.setdefault("remembered", self.model_text_columns())
        source = read_documents(self.engine, "input", options.input, options.where, options, **how)
        self.record_text_columns(source)
        return source

    def model_text_columns(self) -> tuple[str, ...]:
        """Return the columns that --model was trained on, if the command has one."""
        location = getattr(self.options, "model", None)
        return SavedFolder(self.engine.locate(location), "model", checked=False).text_columns if location else ()

    def record_text_columns(self, source: Input) -> None:
        """Let the summary say which columns were read."""
        self.settings["text_column"] = name_or_list(source.text_columns)

    def _inputs(self, kinds: set[str]) -> dict[str, Place]:
        """Return the paths that some kinds of option give, by flag."""
        places = {}
        for each in options_of(type(self.options)):
            if each.metavar not in kinds or each.name == "output":
                continue
            path = getattr(self.options, each.name)
            if not path or path.startswith(("table:", "hf:")):
                continue
            place = self.engine.locate(path)
            if _is_path(each.metavar, place):
                places[each.flag] = place
        return places

    def target(self) -> Target:
        """Check that the output may be written. Call this before any work."""
        place = self.engine.locate(self.options.output)
        target = Target(place, overwrite=self.options.overwrite, inputs=self._inputs(_PATHS).values())
        if around := next((table for table in self._inputs(_TABLES).values() if table.holds(target.place)), None):
            raise InputError(
                f"The output {target.place} is inside the input {around}, and would be read as a part of it. "
                "Choose another --output."
            )
        return target

    def skip_if_vacant(self) -> None:
        """Under --skip-if-empty, end the job if one of its inputs has no data."""
        if isinstance(self.options, SkipOption) and self.options.skip_if_empty:
            for flag, place in self._inputs({"DOCS", "INDEX"}).items():
                if is_vacant(self.engine, flag, standing(place)):
                    raise Skipped(f"{place} has no data")

    @contextmanager
    def draft(self, beside: Place) -> Iterator[Draft]:
        """Yield a draft. After a failure, tasks that still run are stopped, or they would make the folder again."""
        with Draft(beside) as draft:
            try:
                yield draft
            except BaseException:
                with suppress(Exception):
                    self.engine.cancel()
                raise

    @contextmanager
    def writing(self, target: Target, input_counts: Sequence[RowCounts]) -> Iterator[Draft]:
        """Yield a draft for the job's tables. Then add the rejects and the summary, and publish it."""
        check_rejected(input_counts, self.options.max_rejected)  # now too, since making the tables may take long
        with self.draft(target.place) as draft:
            yield draft
            self.complete(draft, input_counts)
            target.publish(draft)

    def complete(self, draft: Draft, input_counts: Sequence[RowCounts]) -> None:
        """Add the rejects and the summary, unless too many rows were rejected. No draft is published without this."""
        check_rejected(input_counts, self.options.max_rejected)
        write_rejects(draft, input_counts)
        draft.finish(summary_of(self.engine, self.name, input_counts, self.settings, self.facts))
