"""`swmd link`"""

from swmd_spark.app.job import Job
from swmd_spark.documents.inputs import PAIR_COLUMNS
from swmd_spark.documents.reading import open_table
from swmd_spark.documents.row_counts import account
from swmd_spark.engine.base import Engine
from swmd_spark.io.places import Place
from swmd_spark.link.learning import HeldOutPairs
from swmd_spark.link.linking import Linkage, link_tables
from swmd_spark.link.model import FOLDER, LinkModel
from swmd_spark.link.reading import Filtered, own_name
from swmd_spark.report.links import PAGE, links_page
from swmd_spark.settings.inputs import column_names
from swmd_spark.settings.link import LinkOptions


def link(job: Job, options: LinkOptions) -> str:
    engine = job.engine
    target = job.target()
    model = LinkModel.read(engine.locate(options.model)) if options.model else None
    compared = model.columns.names if model else (*options.text_column, *column_names(options.feature_columns))
    left_names = [*compared, options.id_column or "id"]
    right_names = [own_name(name, options.right_names) for name in left_names]
    pair_names = [*PAIR_COLUMNS, options.label_column or "label"]
    found = link_tables(
        engine,
        _open(engine, "left", options.left, left_names, options.left_where),
        _open(engine, "right", options.right, right_names, options.right_where),
        options,
        known_pairs=_open(engine, "pairs", options.pairs, pair_names, options.pairs_where) if options.pairs else None,
        model=model,
        only_pairs=_open(engine, "only_pairs", options.only_pairs, pair_names) if options.only_pairs else None,
        seed=options.seed,
    )
    job.facts["links"] = found.summary()
    with job.writing(target, found.input_counts) as draft, engine.stage("Writing links"):
        found.links.links(engine).write(draft.place / "links")
        draft.write_table("unmatched", found.links.unmatched())
        found.model.write(draft.within(FOLDER))
        (draft.place / PAGE).write(links_page(found, options.left, options.right).encode(errors="replace"))
    lines = [_outcome(found, target.place), account(found.input_counts)]
    if found.held_out:
        lines.insert(1, _measures(found.held_out))
    return "\n".join(lines)


def _open(engine: Engine, name: str, location: str, expected: list[str], where: str | None = None) -> Filtered:
    return Filtered(open_table(engine, name, location, [column.lower() for column in expected]), where)


def _outcome(found: Linkage, place: Place) -> str:
    counts = found.links.counts()
    return (
        f"Compared {', '.join(found.model.columns.names)}. Matched {counts['matched']:,} of the {counts['pairs']:,} "
        f"pairs in {place / 'links'}; {counts['left_unmatched']:,} left rows and {counts['right_unmatched']:,} right "
        f"rows are in unmatched/. {counts['doubtful']:,} pairs are doubtful: see {place / PAGE}."
    )


def _measures(held_out: HeldOutPairs) -> str:
    measures = {
        "precision": held_out.precision,
        "recall": held_out.recall,
        "recall of the candidates": held_out.candidate_recall,
    }
    shown = (f"{name} {'undefined' if value is None else f'{value:.3f}'}" for name, value in measures.items())
    return f"On {held_out.pairs:,} held-out pairs: {', '.join(shown)}."
