"""`swmd distances`"""

from functools import partial

from swmd_spark.app.choosing_distance import chosen_distance
from swmd_spark.app.dry_run import describe_estimate
from swmd_spark.app.job import Job
from swmd_spark.app.listed_pairs import prepare_listed
from swmd_spark.documents.row_counts import account
from swmd_spark.kernels import warming
from swmd_spark.search import estimates
from swmd_spark.search.corpus import Corpus
from swmd_spark.search.pairs import SINKHORN_COLUMNS, Pairs, refuse_too_many
from swmd_spark.settings.commands import DistancesOptions
from swmd_spark.settings.distance import SolverSettings


def distances(job: Job, options: DistancesOptions) -> str:
    warming.prepare(options.solver)
    engine = job.engine
    target = None if options.dry_run else job.target()
    solving = options.only(SolverSettings)
    which: Pairs | Corpus
    if options.pairs:
        distance, which, _, input_counts = prepare_listed(job, options, chosen_distance(engine, options))
        count = which.count
    else:
        source = job.read_input(options)
        check = None if options.dry_run else partial(refuse_too_many, options.max_pairs)
        distance, (prepared,) = chosen_distance(engine, options).prepare(engine, [source], check=check)
        which = prepared.corpus
        input_counts = [prepared.row_counts]
        count = which.count * (which.count - 1) // 2

    if target is None:
        if not count:
            return "Dry run: there are no pairs."
        if isinstance(which, Pairs):
            return describe_estimate(estimates.of_listed_pairs(engine, distance.metric, which, solving, options.seed))
        return describe_estimate(estimates.of_all_pairs(engine, distance.metric, which, solving, options.seed))

    exact = solving.solver == "exact"
    job.facts |= {"pairs": count, "exact": exact}
    with job.writing(target, input_counts) as draft, engine.stage("Solving pairs"):
        result = distance.distances(engine, which, solving)
        seen = result.write(draft.place / "distances", () if exact else SINKHORN_COLUMNS)
        if count and not exact:
            (iterations, most), (in_log_domain, _) = seen.values()
            job.facts["convergence"] = {
                "tolerance": solving.tolerance,
                "mean_iterations": iterations / (count - in_log_domain) if iterations else None,
                "most_iterations": most,
                "log_domain_pairs": in_log_domain,
            }
    return f"Wrote {count:,} distances to {target.place / 'distances'}.\n{account(input_counts)}"
