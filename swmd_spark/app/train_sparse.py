"""`swmd train-sparse`"""

from threadpoolctl import threadpool_limits

from swmd_spark.app import vocabulary
from swmd_spark.app.job import Job, account
from swmd_spark.core.lexicon import TextRules
from swmd_spark.core.sparse.brown import read_paths
from swmd_spark.core.sparse.parser import load_parser
from swmd_spark.core.sparse.topics import load_sampler
from swmd_spark.core.sparse.training import Supplied, Training, train
from swmd_spark.distributed import sparse
from swmd_spark.distributed.classes import find_classes
from swmd_spark.distributed.shards import Store
from swmd_spark.settings.sparse import SparseSettings, TrainSparseOptions
from swmd_spark.storage import inputs
from swmd_spark.storage.output import Draft
from swmd_spark.storage.sparse_models import GROUP_COLUMNS, Classifier, as_groups, write_sparse_model


def train_sparse(job: Job, options: TrainSparseOptions) -> str:
    target, settings = job.target(), options.learning()
    rules = TextRules(vocabulary.stop_words(job, options.stop_words), options.max_words, normalize=False)
    supplied = _supplies(job, options, settings)
    source = _read(job, options, settings)
    with job.cluster.stage("Reading documents"):
        bags = sparse.read_bags(job.cluster, source, rules)
    classes = find_classes(bags.used, job.progress)
    vocabulary.report_truncated(job, bags.truncated, rules)
    shards = min(options.shards or sparse.shard_count(job.cluster, bags.words, len(classes)), bags.tally.used)

    # Checkpoints go beside the output, because that is one place that every executor can reach.
    with Draft(target.place) as scratch, Store(scratch.place) as store, threadpool_limits(1, "blas"):
        with job.cluster.stage("Forming shards"):
            corpora = sparse.form_shards(job.cluster, bags.used, shards, settings, options.seed, store)
        training = train(corpora, settings, supplied, options.seed, job.progress)

    job.facts |= {"classes": classes.to_pylist(), "group_kinds": sorted(settings.group_kinds), "shards": shards}
    job.facts |= training.summary()
    with job.writing(target, [bags.tally]) as draft, job.cluster.stage("Writing the model"):
        write_sparse_model(draft, Classifier(training.model, rules, classes))
    wrote = f"Wrote a sparse model ({len(classes)} classes) to {target.place}."
    return "\n".join([wrote, _outcome(training), account([bags.tally])])


def _supplies(job: Job, options: TrainSparseOptions, settings: SparseSettings) -> Supplied:
    """Read the user's clusters and groups, and check that the extras are there, before any long work."""
    kinds, paths = settings.group_kinds | settings.pool_kinds, None
    if "lda" in kinds:
        load_sampler()
    if "parse" in kinds and not options.tree_column:
        load_parser(settings.parser)
    if options.brown_paths and "brown" in kinds:
        paths = read_paths(job.read_text(options.brown_paths, "--brown-paths").split("\n"), options.brown_paths)
    unused = {
        "--brown-paths": options.brown_paths and "brown" not in kinds,
        "--tree-column": options.tree_column and "parse" not in kinds,
        "--group-strength": options.group_strength and not (settings.group_kinds or options.groups_table),
    }
    for flag in filter(unused.get, unused):
        job.progress.warn(f"{flag} has no effect with --groups {settings.groups}.")
    if options.groups_table is None:
        return Supplied(paths)
    return Supplied(paths, as_groups(job.read_table("groups-table", options.groups_table, GROUP_COLUMNS)))


def _read(job: Job, options: TrainSparseOptions, settings: SparseSettings) -> inputs.Input:
    frame, trees = job.read_table("input", options.input, inputs.expected_columns(options)), []
    if options.tree_column and "parse" in settings.group_kinds:
        tree = inputs.Columns(frame.rows, "input").single(options.tree_column, "Check --tree-column.")
        trees.append(tree.cast("string").alias("tree"))
    return inputs.as_documents(frame, "input", options, options.where, needs_labels=True, more=trees)


def _outcome(training: Training) -> str:
    model, chosen = training.model, training.tuning.chosen
    score = f" Held-out error: {chosen.error:.2%}." if chosen else ""
    return (
        f"{training.strengths} keeps {model.words_kept:,} of {len(model.words):,} words "
        f"({model.words_kept / len(model.words):.1%}).{score}"
    )
