"""`swmd distances`"""

from functools import partial

from swmd_spark.app.choosing_distance import chosen_distance
from swmd_spark.app.dry_run import describe_estimate
from swmd_spark.app.job import Job
from swmd_spark.kernels import warming
from swmd_spark.settings.commands import DistancesOptions
from swmd_spark.settings.distance import SolverSettings
from swmd_spark.steps import estimates
from swmd_spark.steps.inputs import read_pairs
from swmd_spark.steps.pairs import SINKHORN_COLUMNS, refuse_too_many, resolve_pairs
from swmd_spark.steps.tally import account


def distances(job: Job, options: DistancesOptions) -> str:
    warming.prepare(options.solver)
    engine, target, solving = job.engine, None if options.dry_run else job.target(), options.only(SolverSettings)
    source, listed = job.read_input(options), read_pairs(engine, options.pairs) if options.pairs else None
    check = partial(refuse_too_many, options.max_pairs) if listed is None and not options.dry_run else None
    distance, (prepared,) = chosen_distance(engine, options).prepare(engine, [source], check=check)
    corpus, pairs, tallies = prepared.corpus, None, [prepared.tally]
    if listed is not None:
        pairs, tally = resolve_pairs(engine, listed, prepared.source)
        tallies.append(tally)
    count = pairs.count if pairs else corpus.count * (corpus.count - 1) // 2

    if target is None:
        if not count:
            return "Dry run: there are no pairs."
        if pairs:
            return describe_estimate(estimates.of_listed_pairs(engine, distance.metric, pairs, solving, options.seed))
        return describe_estimate(estimates.of_all_pairs(engine, distance.metric, corpus, solving, options.seed))

    exact = solving.solver == "exact"
    job.facts |= {"pairs": count, "exact": exact}
    with job.writing(target, tallies) as draft, engine.stage("Solving pairs"):
        result = distance.distances(engine, pairs or corpus, solving)
        seen = result.write(draft.place / "distances", () if exact else SINKHORN_COLUMNS)
        if count and not exact:
            (iterations, most), (in_log_domain, _) = seen.values()
            job.facts["convergence"] = {
                "tolerance": solving.tolerance,
                "mean_iterations": iterations / (count - in_log_domain) if iterations else None,
                "most_iterations": most,
                "log_domain_pairs": in_log_domain,
            }
    return f"Wrote {count:,} distances to {target.place / 'distances'}.\n{account(tallies)}"
