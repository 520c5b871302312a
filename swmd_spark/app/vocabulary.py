"""Choose a job's distance, open its word vectors, and prepare its documents under it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from swmd_spark.app.job import Job
from swmd_spark.core.distance import Distance
from swmd_spark.core.lexicon import Lexicon, TextRules
from swmd_spark.core.text import english_stop_words, tokenize
from swmd_spark.core.vectors.opening import open_path, open_source
from swmd_spark.core.vectors.source import VectorSource
from swmd_spark.distributed import corpus
from swmd_spark.distributed.corpus import Preparation, Prepared
from swmd_spark.distributed.encoding import encode_on
from swmd_spark.errors import InputError
from swmd_spark.settings.commands import DistanceOptions
from swmd_spark.settings.distance import DEFAULT_MAX_WORDS, DEFAULT_VECTORS, TextSettings
from swmd_spark.storage.inputs import Input
from swmd_spark.storage.models import read_model
from swmd_spark.storage.places import scheme_of
from swmd_spark.storage.saved import Saved

_NO_COVERAGE, _LOW_COVERAGE = 0.02, 0.5
_SMALL_BATCH = 20  # documents, all of whose words may be unknown to sound vectors


@dataclass(frozen=True)
class Basis:
    """A distance, and where vectors for more words come from. A stored distance's source may be gone."""

    distance: Distance
    source: VectorSource | None


def stop_words(job: Job, choice: str) -> frozenset[str]:
    """Read a list by name or path. A file's words are split as text is, and # starts a comment line."""
    if choice in ("english", "none"):
        return english_stop_words() if choice == "english" else frozenset()
    return frozenset(tokenize(re.sub(r"(?m)^\s*#.*$", "", job.read_text(choice, "--stop-words"))))


def _open(job: Job, spec: str) -> VectorSource:
    if spec.startswith("hf:") or scheme_of(spec) is None:
        return open_source(spec, lambda files, words: encode_on(job.cluster, files, words))
    place = job.locate(spec)
    if not place.exists():
        raise InputError(f"There are no word vectors at {spec}. Check the path.")
    return open_path(spec, place.on_disk(job.scratch()))


def plain(job: Job, settings: TextSettings) -> Basis:
    """Return plain WMD under the given settings, with no words yet."""
    words = stop_words(job, settings.stop_words or "english")
    rules = TextRules(words, settings.max_words or DEFAULT_MAX_WORDS, not settings.no_normalize)
    source = _open(job, settings.vectors or DEFAULT_VECTORS)
    return Basis(Distance(Lexicon(rules, source.spec, source.fingerprint())), source)


def stored(job: Job, distance: Distance, owner: str, given: str | None) -> Basis:
    """Reopen a stored distance's vectors. `given` must be the same vectors; the recorded ones may have gone."""
    lexicon = distance.lexicon
    try:
        source = _open(job, given or lexicon.spec)
        if source.fingerprint() == lexicon.fingerprint:
            return Basis(distance, source)
        problem = "have changed"
    except InputError:
        if given:
            raise
        problem = "are gone or cannot be read"
    if given:
        raise InputError(
            f"{given} does not match the vectors that the {owner} was built from ({lexicon.spec}). Give those."
        )
    job.progress.warn(
        f"The vectors that the {owner} was built from ({lexicon.spec}) {problem}, so words that the {owner} has not "
        "seen are ignored. If they have moved, give --moved-vectors."
    )
    return Basis(distance, None)


def refuse_other_rules(job: Job, settings: TextSettings, rules: TextRules, owner: str) -> None:
    differences = {
        "--stop-words": settings.stop_words and stop_words(job, settings.stop_words) != rules.stop_words,
        "--max-words": settings.max_words and settings.max_words != rules.max_words,
        "--no-normalize": settings.no_normalize and rules.normalize,
    }
    if flags := [flag for flag, differs in differences.items() if differs]:
        raise InputError(f"{flags[0]} does not match the {owner}, which applies its own text settings. Leave it out.")


def chosen(job: Job, options: DistanceOptions) -> Basis:
    """Return the distance of --model, or else plain WMD."""
    if options.model is None:
        return plain(job, options)
    distance = read_model(Saved(job.locate(options.model), "model")).distance
    refuse_other_rules(job, options, distance.lexicon.rules, "model")
    return stored(job, distance, "model", options.moved_vectors)


def of_index(job: Job, options: DistanceOptions, distance: Distance) -> Basis:
    """Return an index's own distance, having checked that the options ask for no other."""
    if (
        options.model
        and read_model(Saved(job.locate(options.model), "model")).distance.identity() != distance.identity()
    ):
        raise InputError(
            f"The model {options.model} does not match the index. Leave out --model, or build the index again."
        )
    if options.vectors and distance.parameters is not None:
        raise InputError(
            "--vectors asks for plain WMD, which does not match the index: it has a model's distance. Leave it out."
        )
    refuse_other_rules(job, options, distance.lexicon.rules, "index")
    return stored(job, distance, "index", options.moved_vectors or options.vectors)


def prepare(job: Job, basis: Basis, inputs: Sequence[Input]) -> tuple[Distance, list[Prepared]]:
    """Prepare documents, and return them with the distance extended by their words."""
    done = corpus.prepare(job.cluster, inputs, basis.distance.lexicon, basis.source)
    lexicon, truncated = done.lexicon, sum(each.truncated for each in done.inputs)
    _check_coverage(job, done, proven=bool(basis.distance.lexicon.words))
    report_truncated(job, truncated, lexicon.rules)
    source = {"spec": lexicon.spec, "fingerprint": lexicon.fingerprint, "available": basis.source is not None}
    job.in_force |= {
        "vectors": lexicon.spec,
        "max_words": lexicon.rules.max_words,
        "no_normalize": not lexicon.rules.normalize,
    }
    job.facts |= {"vectors": source, "coverage": done.coverage}
    return replace(basis.distance, lexicon=lexicon), done.inputs


def report_truncated(job: Job, truncated: int, rules: TextRules) -> None:
    job.facts["truncated_documents"] = truncated
    if truncated:
        job.progress.warn(
            f"{truncated:,} documents were cut to their {rules.max_words:,} most frequent words (--max-words)."
        )


def _check_coverage(job: Job, done: Preparation, proven: bool) -> None:
    share = done.coverage["tokens"]
    if share is None or share >= _LOW_COVERAGE:
        return
    message = (
        f"Vector coverage is only {share:.1%}: {done.lexicon.spec} lacks words such as "
        f"{', '.join(word[:30] for word in done.coverage['unknown_examples'][:5])}. Check the text column, and that "
        "the vectors are for the text's language."
    )
    if share < _NO_COVERAGE and not (proven and done.coverage["documents"] < _SMALL_BATCH):
        raise InputError(message)
    job.progress.warn(message)
