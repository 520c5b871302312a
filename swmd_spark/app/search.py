"""`swmd search`"""

from collections.abc import Sequence
from dataclasses import replace

from swmd_spark.app.job import Job
from swmd_spark.app.querying import corpus_columns, open_searched, read_sides, require_documents
from swmd_spark.documents.row_counts import RowCounts, account
from swmd_spark.index.index import StoredIndex
from swmd_spark.index.layout import steadily
from swmd_spark.kernels import warming
from swmd_spark.search.distance import Distance
from swmd_spark.search.passages.ranking import Hits, find_hits
from swmd_spark.search.passages.reader import PassageReader
from swmd_spark.search.passages.sources import BuiltBlocks, PassageCorpus
from swmd_spark.search.within import Grouping
from swmd_spark.settings.commands import ExplainOptions
from swmd_spark.settings.search import RankingSettings, SearchOptions
from swmd_spark.storage.output import Target


def search(job: Job, options: SearchOptions) -> str:
    warming.prepare("passages")
    target = job.target()
    if not options.index:
        return _search_corpus(job, options, target)
    place = job.engine.locate(options.index)

    def attempt() -> str:
        return _search_index(job, options, target, open_searched(job, options, place, options.distance_options()))

    return steadily(place, attempt)


def _search_corpus(job: Job, options: SearchOptions, target: Target) -> str:
    engine = job.engine
    settings = options.only(RankingSettings)
    queries, documents = read_sides(job, options, None)
    Grouping.of_sides(options.within_names, queries.rows.types, documents.rows.types)  # to refuse before any work
    text_settings = options.distance_options()
    if not settings.context_weight:
        text_settings = replace(text_settings, context="none")
    reader = PassageReader.chosen(Distance.plain(engine, text_settings), text_settings)
    job.settings["vectors"] = reader.distance.lexicon.spec
    passages, row_counts = reader.read_corpus(engine, documents)
    require_documents(row_counts)
    corpus = PassageCorpus(BuiltBlocks(engine, passages), passages.rows.types, passages.count)
    hits = find_hits(engine, reader, queries, corpus, settings, options.within_names)
    return _write(job, target, hits, [hits.row_counts, row_counts], options.metadata_names, corpus_columns(options))


def _search_index(job: Job, options: SearchOptions, target: Target, index: StoredIndex) -> str:
    engine = job.engine
    reader = index.passage_reader()
    if options.context == "none":
        reader = replace(reader, has_context=False)
    (queries,) = read_sides(job, options, index)
    corpus = index.passages(engine, options.corpus_where)
    hits = find_hits(engine, reader, queries, corpus, options.only(RankingSettings), options.within_names)
    index.require_standing()
    return _write(job, target, hits, [hits.row_counts], options.metadata_names, corpus_columns(options))


def explain_hits(job: Job, options: ExplainOptions, target: Target) -> str:
    """`swmd explain --index`"""
    warming.prepare("passages")
    engine = job.engine
    place = engine.locate(str(options.index))

    def attempt() -> str:
        index = StoredIndex.open(place).reopened(engine, options.moved_vectors)
        reader = index.passage_reader()
        queries = job.read_input(options, remembered=index.text_columns)
        hits = find_hits(engine, reader, queries, index.passages(engine), RankingSettings(explain=True))
        index.require_standing()
        return _write(job, target, hits, [hits.row_counts], options.metadata_names, None)

    return steadily(place, attempt)


def _write(
    job: Job,
    target: Target,
    hits: Hits,
    input_counts: Sequence[RowCounts],
    query_columns: Sequence[str],
    document_columns: Sequence[str] | None,
) -> str:
    queries = hits.row_counts.used
    unanswered = queries - hits.answered
    job.facts |= {"exact": True, "search": {"hits": hits.count, "queries_without_hits": unanswered}}
    with job.writing(target, input_counts) as draft, job.engine.stage("Writing hits"):
        hits.table(query_columns, document_columns).write(draft.place / "hits")
        if "flows" in hits.rows.types:
            hits.flows().write(draft.place / "flows")
    message = f"Wrote {hits.count:,} hits for {queries:,} queries to {target.place / 'hits'}."
    if unanswered:
        message += f" Nothing matches {unanswered:,} of the queries."
    return f"{message}\n{account(input_counts)}"
