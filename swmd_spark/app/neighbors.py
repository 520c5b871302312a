"""`swmd neighbors`"""

from dataclasses import replace
from typing import NamedTuple

from swmd_spark.app.choosing_distance import chosen_distance
from swmd_spark.app.dry_run import describe_estimate
from swmd_spark.app.job import Job
from swmd_spark.app.querying import corpus_columns, open_searched, read_sides, require_documents
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import steadily
from swmd_spark.kernels import warming
from swmd_spark.search import estimates
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.distance import Distance
from swmd_spark.search.neighbors import as_neighbors, with_metadata
from swmd_spark.search.recall import search_with_quality
from swmd_spark.search.within import Grouping
from swmd_spark.settings.commands import NeighborsOptions
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.storage.output import Target


class _Inputs(NamedTuple):
    distance: Distance
    queries: Corpus
    corpus: Corpus
    input_counts: list[RowCounts]


def _read(job: Job, options: NeighborsOptions, index: StoredIndex | None) -> _Inputs:
    engine = job.engine
    same_rows = (options.corpus, options.corpus_where) == (options.queries, options.queries_where)
    sources = read_sides(job, options, index, same_rows=same_rows and not options.query_text_column)
    if index:
        corpus = index.corpus(engine, options.corpus_where).within(options.within_names)
        Grouping.of_sides(corpus.groups, sources[0].rows.types, corpus.types)  # to refuse a column before any work
        distance, (queries,) = index.distance.prepare(engine, sources)
        return _Inputs(distance, queries.corpus, corpus, [queries.row_counts])
    distance, prepared = chosen_distance(engine, options).prepare(engine, sources)
    input_counts = [prepared[0].row_counts, replace(prepared[-1].row_counts, source="corpus")]
    require_documents(input_counts[1])
    return _Inputs(distance, prepared[0].corpus, prepared[-1].corpus.within(options.within_names), input_counts)


def neighbors(job: Job, options: NeighborsOptions) -> str:
    warming.prepare("search" if options.solver == "exact" else "sinkhorn_search")
    target = None if options.dry_run else job.target()
    if not options.index:
        return _search(job, options, target, None)
    place = job.engine.locate(options.index)
    return steadily(place, lambda: _search(job, options, target, open_searched(job, options, place, options)))


def _search(job: Job, options: NeighborsOptions, target: Target | None, index: StoredIndex | None) -> str:
    engine = job.engine
    settings = options.only(SearchSettings)
    distance, queries, corpus, input_counts = _read(job, options, index)
    if corpus.has_lists:
        warming.prepare("lists")
    if target is None:
        if not queries.count * corpus.count:
            return "Dry run: there are no pairs."
        return describe_estimate(estimates.of_search(engine, distance.metric, queries, corpus, settings, options.seed))

    matches, quality = search_with_quality(
        engine, distance.shared_metric(engine), queries, corpus, settings, options.seed
    )
    facts = {"pairs": sum(matches.fates.values()), "fates": matches.fates, **quality.facts}
    job.facts |= {"exact": not quality.shortlist and options.solver == "exact", "search": facts}

    solved = 1 + matches.fates["solved"] + matches.fates["duplicate"]
    rows = min(solved, queries.count * (settings.count or corpus.count))  # a bound, for the number of files
    with job.writing(target, input_counts) as draft, engine.stage("Writing neighbours"):
        table = as_neighbors(matches, corpus.labelled).in_files(rows, ["query_id", "rank"])
        with_metadata(table, options.metadata_names, corpus_columns(options)).write(draft.place / "neighbors")
        if index:
            index.require_standing()
    return (
        f"Wrote the neighbours of {queries.count:,} queries among {corpus.count:,} documents to "
        f"{target.place / 'neighbors'}.{quality.sentence}\n{account(input_counts)}"
    )
