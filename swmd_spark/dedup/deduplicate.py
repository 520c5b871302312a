"""Find the duplicates among an input's rows, and those that repeat another set."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow.compute as pc

from swmd_spark.columns import Batch, Columns
from swmd_spark.dedup.clusters import Names, to_review, with_differences, with_repeats, with_verdicts
from swmd_spark.dedup.copies import close_to_bags, match_copies
from swmd_spark.dedup.examples import PairExamples, choose_examples
from swmd_spark.dedup.meaning import MergeThreshold, match_meaning
from swmd_spark.dedup.pairs import DuplicatePairs, computed, count
from swmd_spark.dedup.texts import AGAINST, OWN, Indexed, Texts, distinct_texts, number_sides
from swmd_spark.documents.inputs import Input
from swmd_spark.documents.row_counts import RowCounts, count_rows, with_unique_ids
from swmd_spark.engine.base import Engine
from swmd_spark.engine.rows import Rows
from swmd_spark.options import option_name
from swmd_spark.search.choosing import threshold_of_model
from swmd_spark.settings.dedup import COPIES, MEANING, DuplicateSettings

MALFORMED = "malformed"


@dataclass(frozen=True, eq=False)
class Duplicates:
    rows: Rows  # the input's that are well formed, with the columns of `with_verdicts`
    review: Rows  # `id`, `other_id`, `other_in`, `distance` and `differences`
    input_counts: list[RowCounts]
    kept: int
    reasons: dict[str, int]  # the number of rows dropped for each
    dropped_for_other_set: int
    review_count: int
    threshold: MergeThreshold | None  # if rows were matched by meaning
    examples: PairExamples

    @property
    def dropped(self) -> int:
        return sum(self.reasons.values())

    def summary(self) -> dict[str, Any]:
        facts = {
            "match": MEANING if self.threshold else COPIES,
            "kept": self.kept,
            "dropped": self.dropped,
            "dropped_for_other_set": self.dropped_for_other_set,
            "reasons": self.reasons,
            "review": self.review_count,
            "max_distance": self.threshold.max_distance if self.threshold else None,
            "max_distance_from": self.threshold.origin if self.threshold else None,
        }
        levels = [{"max_distance": each.max_distance, "dropped": each.dropped} for each in self.examples.choices]
        return facts | {"thresholds": levels}


def chosen_match(engine: Engine, settings: DuplicateSettings) -> str:
    """A threshold, given or learned, asks for matching by meaning."""
    if settings.match:
        return settings.match
    if settings.max_distance is not None:
        return MEANING
    return MEANING if settings.model and threshold_of_model(engine, settings.model) is not None else COPIES


def find_duplicates(
    engine: Engine, source: Input, other: Input | Indexed | None, settings: DuplicateSettings, seed: int = 0
) -> Duplicates:
    """Inputs must have kept the columns that the settings name."""
    with engine.stage("Reading documents"):
        sides = number_sides(engine, source, other, settings.preferences)
        texts = distinct_texts(engine, sides, settings.within_names, only_against=settings.only_against)

    meaning = None
    sources = sides.by_name()
    if chosen_match(engine, settings) == MEANING:
        meaning = match_meaning(engine, texts, sides, settings, seed)
        matches = meaning.matches
        sources = {name: _with_rejects(rows, meaning.rejects) for name, rows in sources.items()}
    else:
        matches = _match_copies(engine, texts, sides.indexed, settings)

    with engine.stage("Forming clusters"):
        names = Names.of(sources)
        drops = computed(engine, with_repeats(matches.drops, texts.repeats))
        rows = with_verdicts(sources[OWN].drop("text"), drops, names, texts.parts)
        _require_unique_ids(source, rows)
        review = with_differences(to_review(matches.close, drops, texts.parts), texts.rows)
        review = computed(engine, names.of_both(review))
        levels = meaning.levels if meaning else []
        examples = choose_examples(engine, review, matches.drops, levels, texts, names)
        input_counts = [count_rows(source.name, rows)[0].with_findings(meaning.findings if meaning else None)]
        if isinstance(other, Input):
            input_counts.append(count_rows(other.name, sources[AGAINST])[0])
        rows = rows.where("reason", MALFORMED, equal=False)
        totals = rows.totals(["match", "kept_in"]).to_pylist()

    reasons = Counter[str]()
    for each in totals:
        reasons[each["match"]] += each["rows"]
    return Duplicates(
        rows=rows,
        review=review.select("id", "other_id", "distance", "differences", "other_in"),
        input_counts=input_counts,
        kept=sum(each["rows"] for each in totals if not each["match"]),
        reasons={reason: rows for reason, rows in reasons.items() if reason},
        dropped_for_other_set=sum(each["rows"] for each in totals if each["kept_in"] != OWN),
        review_count=count(review),
        threshold=meaning.threshold if meaning else None,
        examples=examples,
    )


def _match_copies(engine: Engine, texts: Texts, index: Indexed | None, settings: DuplicateSettings) -> DuplicatePairs:
    if unused := settings.distance_options_given():
        engine.progress.warn(
            f"{unused[0]} has no effect, as copies are found by their words. To match by a distance, set "
            f"{option_name('match')} to meaning."
        )
    matches = match_copies(engine, texts, only_against=settings.only_against)
    if index and count(texts.rows.filter(lambda batch: batch["is_bag"])):
        return matches._replace(close=matches.close.union(close_to_bags(engine, texts, index.distance)))
    return matches


def _with_rejects(rows: Rows, rejects: Rows) -> Rows:
    def work(batch: Batch) -> Columns:
        return {name: pc.coalesce(batch[name], batch[f"late_{name}"]) for name in ("reason", "detail")}

    late = rejects.select("number", late_reason="reason", late_detail="detail")
    return rows.lookup(late, "number").add(work).select(*rows.types)


def _require_unique_ids(source: Input, rows: Rows) -> None:
    """Rows may share an id only if they are duplicates, so that a `kept_id` names one row."""
    with_unique_ids(source, rows.where("match", None).where("reason", None))
