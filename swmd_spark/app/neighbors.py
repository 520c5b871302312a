"""`swmd neighbors`"""

from dataclasses import replace

from swmd_spark.app.choosing_distance import chosen_distance, open_index
from swmd_spark.app.dry_run import describe_estimate
from swmd_spark.app.job import Job
from swmd_spark.engine.base import Engine
from swmd_spark.errors import InputError, Skipped
from swmd_spark.kernels import warming
from swmd_spark.models.distance import Distance
from swmd_spark.settings.commands import NeighborsOptions
from swmd_spark.settings.distance import SearchSettings
from swmd_spark.steps import estimates
from swmd_spark.steps.corpus import Corpus
from swmd_spark.steps.inputs import read_documents
from swmd_spark.steps.search import as_neighbors, measure_recall
from swmd_spark.steps.tally import Tally, account


def _read(engine: Engine, options: NeighborsOptions) -> tuple[Distance, Corpus, Corpus, list[Tally]]:
    """Return the distance, the queries, the corpus, and the account of their rows."""
    index = open_index(engine, engine.locate(options.index), options) if options.index else None
    if index and options.before_batch and not (index := index.before(options.before_batch)).segments:
        reason = f"the index has no batch before {options.before_batch}"
        if options.skip_if_empty:
            raise Skipped(reason)
        raise InputError(f"There is nothing to search: {reason}. Check --before-batch.")
    sources = [read_documents(engine, "queries", options.queries, options.queries_where, options)]
    if index:
        corpus = index.corpus(engine)
        distance, (queries,) = index.distance.prepare(engine, sources)
        return distance, queries.corpus, corpus, [queries.tally]
    if (options.corpus, options.corpus_where) != (options.queries, options.queries_where):  # else prepared only once
        sources.append(read_documents(engine, "corpus", str(options.corpus), options.corpus_where, options))
    distance, prepared = chosen_distance(engine, options).prepare(engine, sources)
    tallies = [prepared[0].tally, replace(prepared[-1].tally, source="corpus")]
    if not prepared[-1].corpus.count:
        raise InputError(f"There is nothing to search. {account(tallies[1:])} Check --corpus and --corpus-where.")
    return distance, prepared[0].corpus, prepared[-1].corpus, tallies


def neighbors(job: Job, options: NeighborsOptions) -> str:
    warming.prepare("search" if options.solver == "exact" else "sinkhorn_search")
    engine, target, wanted = job.engine, None if options.dry_run else job.target(), options.only(SearchSettings)
    distance, queries, corpus, tallies = _read(engine, options)
    if target is None:
        if not queries.count * corpus.count:
            return "Dry run: there are no pairs."
        return describe_estimate(estimates.of_search(engine, distance.metric, queries, corpus, wanted, options.seed))

    matches, quality = distance.neighbors(engine, queries, corpus, wanted), ""
    facts = {"pairs": queries.count * corpus.count, "fates": matches.fates}
    if options.shortlist:
        with engine.stage("Measuring recall"):
            recall = measure_recall(engine, distance.shared_metric(engine), corpus, wanted, matches, options.seed)
        facts |= recall
        quality = f" Recall of the shortlist: {recall['recall']:.1%}, measured on {recall['recall_queries']} queries."
    job.facts |= {"exact": not options.shortlist and options.solver == "exact", "search": facts}

    solved = 1 + matches.fates["solved"] + matches.fates["duplicate"]
    rows = min(solved, queries.count * (wanted.count or corpus.count))  # a bound, for the number of files
    with job.writing(target, tallies) as draft, engine.stage("Writing neighbours"):
        as_neighbors(matches, corpus.labelled).in_files(rows, ["query_id", "rank"]).write(draft.place / "neighbors")
    return (
        f"Wrote the neighbours of {queries.count:,} queries among {corpus.count:,} documents to "
        f"{target.place / 'neighbors'}.{quality}\n{account(tallies)}"
    )
