"""Time the current text rules against the first, from texts to counted words and for the split alone."""

import pyarrow.parquet as pq

from benchmarks.harness import arguments, best_time, print_header, print_row, use_one_core
from swmd_spark.text import stop_words
from swmd_spark.text.lexicon import TextRules
from swmd_spark.text.words import tokenizer

CORPORA = ("20news", "imdb", "ohsumed10", "bbcsport", "banking77", "twitter", "thucnews-zh")
ROWS, ROUNDS = 10_000, 5


def seconds(texts: list[str], rules: TextRules, step: str) -> float:
    """Each run starts with nothing remembered, as a job does."""
    tokenizer(rules.keep_case, rules.joined, rules.stop_words).clear()
    work = getattr(rules, step)
    return best_time(lambda: sum(1 for _ in map(work, texts)), 1)[0]


def main() -> None:
    options = arguments(__doc__, CORPORA).parse_args()
    use_one_core()
    first, current = (TextRules(stop_words.of_language("english", n), 1000, version=n, joined="likely") for n in (1, 2))
    cases = {"distance": (first, current, "bag"), "sparse": (first.every_word(), current.every_word(), "bag")}
    cases["split alone"] = first, current, "split"
    print_header("Corpus", "Texts not ASCII", "Words, 2 ÷ 1", "Rules 1, ms", *(f"2 ÷ 1, {name}" for name in cases))
    for name in options.corpora:
        texts = pq.read_table(options.data / f"{name}.parquet")["text"][:ROWS].to_pylist()
        times = []
        for *both, step in cases.values():
            rounds = [[seconds(texts, rules, step) for rules in both] for _ in range(ROUNDS)]
            times.append([min(own) for own in zip(*rounds, strict=True)])
        before, after = (sum(map(len, map(rules.split, texts))) for rules in (first, current))
        print_row(
            name,
            f"{sum(not text.isascii() for text in texts) / len(texts):.0%}",
            f"{after / before:.2f}",
            f"{1000 * times[0][0]:.0f}",
            *(f"{new / old:.2f}" for old, new in times),
        )


if __name__ == "__main__":
    main()
