"""Turn each corpus's published files into tables. Archives are read in memory, so no member's name becomes a path."""

import csv
import html
import io
import json
import random
import re
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

Row = dict[str, Any]
Tables = list[list[Row]]
Fetch = Callable[[str], bytes]  # from a path under the corpus's home

_TEST_SHARE = 0.3
_SENTIMENTS = {"neg": "negative", "pos": "positive"}
_R8 = {"acq", "crude", "earn", "grain", "interest", "money-fx", "ship", "trade"}
_THUCNEWS = (
    "finance",
    "realty",
    "stocks",
    "education",
    "science",
    "society",
    "politics",
    "sports",
    "game",
    "entertainment",
)


def _decoded(content: bytes) -> str:
    with suppress(UnicodeDecodeError):
        return content.decode()
    return content.decode("latin-1")


def _lines(content: bytes) -> list[str]:
    return [_decoded(line) for line in content.splitlines() if line.strip()]


def _csv_rows(content: bytes, **options: Any) -> list[Row]:
    return list(csv.DictReader(io.StringIO(_decoded(content), newline=""), **options))


def _members(archive: bytes, pattern: str) -> list[tuple[re.Match[str], bytes]]:
    """Return the files of a zip or tar archive whose paths end with a pattern, in order of path."""
    wanted = re.compile(rf"(?:^|/){pattern}$")
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            files = {name: zipped.read(name) for name in zipped.namelist() if wanted.search(name)}
    else:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            chosen = (each for each in tar if each.isfile() and wanted.search(each.name))
            files = {each.name: tar.extractfile(each).read() for each in chosen}
    return [(wanted.search(name), files[name]) for name in sorted(files)]


def _member(archive: bytes, name: str) -> bytes:
    found = _members(archive, f"(?i:{re.escape(name)})")
    if not found:
        raise ValueError(f"the archive has no {name}")
    return found[0][1]


def _shuffled(rows: Iterable[Row]) -> list[Row]:
    """Number the rows in a fixed random order, so that neither an id nor a place tells the label."""
    rows = list(rows)
    random.Random(0).shuffle(rows)
    return [{"id": f"{number:05}"} | row for number, row in enumerate(rows)]


def _split_at_random(rows: Iterable[Row]) -> list[Row]:
    """Give 30% of each class to `test`, in a corpus that has no split of its own."""
    rows = list(rows)
    by_class = defaultdict(list)
    for row in rows:
        by_class[row["label"], row.get("sentiment")].append(row)
        row["split"] = "train"
    draws = random.Random(1)
    for own in by_class.values():
        for row in draws.sample(own, round(_TEST_SHARE * len(own))):
            row["split"] = "test"
    return _shuffled(rows)


def _smart_records(content: bytes) -> Iterator[dict[str, str]]:
    """Read the SMART format. `.I 7` starts a record, and a line such as `.T` or `.W` starts a field."""
    text = "\n".join(line.strip() for line in _lines(content))
    for record in re.split(r"^\.I +(?=\d+$)", text, flags=re.MULTILINE)[1:]:
        number, *parts = re.split(r"^\.([A-Z])$", record, flags=re.MULTILINE)
        fields = {"I": number.strip(), "T": "", "W": ""}
        for letter, value in zip(parts[::2], parts[1::2], strict=True):
            fields[letter] = f"{fields.get(letter, '')}{value}".strip()
        yield fields


def _one_line(text: str) -> str:
    return " ".join(text.split())


# Labelled texts


def banking77(fetch: Fetch) -> Tables:
    rows = (
        {"text": row["text"], "label": row["category"], "split": split}
        for split in ("train", "test")
        for row in _csv_rows(fetch(f"{split}.csv"))
    )
    return [_shuffled(rows)]


def banking77_shot10(fetch: Fetch) -> Tables:
    rows = enumerate(zip(_lines(fetch("seq.in")), _lines(fetch("label")), strict=True))
    return [[{"id": f"shot10-{number}", "text": text, "label": label} for number, (text, label) in rows]]


def nlupp_banking(fetch: Fetch) -> Tables:
    rows = (
        {"text": row["text"], "labels": row.get("intents", []), "split": "test" if fold < 2 else "train"}
        for fold in range(20)
        for row in json.loads(fetch(f"fold{fold}.json"))
    )
    return [_shuffled(rows)]


def twitter(fetch: Fetch) -> Tables:
    cells = (line.split("\t", 1) for line in _lines(fetch("all_twitter_by_line.txt")))
    return [_split_at_random({"text": _one_line(text), "label": label.strip('"')} for label, text in cells)]


def _treebank(fetch: Fetch, labels: tuple[str | None, ...]) -> Tables:
    """The root of each tree has a grade from 0 to 4. Sentences whose grade has no label are left out."""
    rows = (
        {"text": " ".join(re.findall(r"\([0-4] ([^()]+)\)", tree)), "label": label, "split": path[1], "tree": tree}
        for path, content in _members(fetch("trainDevTestTrees_PTB.zip"), r"(train|dev|test)\.txt")
        for tree in _lines(content)
        if (label := labels[int(tree[1])])
    )
    return [_shuffled(rows)]


def sst2(fetch: Fetch) -> Tables:
    return _treebank(fetch, ("negative", "negative", None, "positive", "positive"))


def sst5(fetch: Fetch) -> Tables:
    return _treebank(fetch, ("very_negative", "negative", "neutral", "positive", "very_positive"))


def _reuters_story(sgml: str) -> str:
    """Return the title and the body. A story that was never parsed into them has only its TEXT."""
    parts = re.findall(r"<(?:TITLE|BODY)>(.*?)</(?:TITLE|BODY)>", sgml, re.DOTALL)
    parts = parts or re.findall(r"<TEXT[^>]*>(.*?)</TEXT>", sgml, re.DOTALL)
    return "\n\n".join(html.unescape(part).strip() for part in parts)


def r8(fetch: Fetch) -> Tables:
    """Take the stories of the ModApte split that have exactly one topic, in the eight largest such classes."""
    rows = []
    for _, content in _members(fetch("reuters21578.tar.gz"), r"reut2-\d+\.sgm"):
        for story in content.decode("latin-1").split("</REUTERS>"):
            split = re.search(r'<REUTERS TOPICS="YES" LEWISSPLIT="(TRAIN|TEST)"', story)
            topic = re.search(r"<TOPICS><D>([^<]+)</D></TOPICS>", story)
            if split and topic and topic[1] in _R8:
                rows.append({"text": _reuters_story(story), "label": topic[1], "split": split[1].lower()})
    return [_shuffled(rows)]


def bbcsport(fetch: Fetch) -> Tables:
    files = _members(fetch("bbcsport-fulltext.zip"), r"bbcsport/(\w+)/\d+\.txt")
    return [_split_at_random({"text": _decoded(content).strip(), "label": path[1]} for path, content in files)]


def ohsumed10(fetch: Fetch) -> Tables:
    """An abstract with several labels has a row for each."""
    files = _members(fetch("ohsumed-first-20000-docs.tar.gz"), r"(train|test)(?:ing)?/(C0\d|C10)/\d+")
    rows = ({"text": _decoded(content).strip(), "label": path[2], "split": path[1]} for path, content in files)
    return [_shuffled(rows)]


def classic4(fetch: Fetch) -> Tables:
    sources = (  # Cranfield and Medlars have the title in the abstract
        ("cacm", "cacm/cacm.tar.gz", "cacm.all", "TW"),
        ("cisi", "cisi/cisi.tar.gz", "CISI.ALL", "TW"),
        ("cran", "cran/cran.tar.gz", "cran.all.1400", "W"),
        ("med", "medl/med.tar.gz", "MED.ALL", "W"),
    )
    rows = (
        {"text": "\n\n".join(record[letter] for letter in fields).strip(), "label": label}
        for label, archive, name, fields in sources
        for record in _smart_records(_member(fetch(archive), name))
    )
    return [_split_at_random(row for row in rows if row["text"])]


def amazon4(fetch: Fetch) -> Tables:
    files = _members(fetch("domain_sentiment_data.tar.gz"), r"([a-z]+)[^/]*/(positive|negative)\.review")
    rows = (
        {"text": _decoded(review).strip(), "label": path[1], "sentiment": path[2]}
        for path, content in files
        for review in re.findall(rb"<review_text>(.*?)</review_text>", content, re.DOTALL)
    )
    return [_split_at_random(rows)]


def twenty_news(fetch: Fetch) -> Tables:
    files = _members(fetch("20news-bydate.tar.gz"), r"20news-bydate-(train|test)/([\w.-]+)/\d+")
    rows = ({"text": content.decode("latin-1"), "label": path[2], "split": path[1]} for path, content in files)
    return [_shuffled(rows)]


def imdb(fetch: Fetch) -> Tables:
    files = _members(fetch("aclImdb_v1.tar.gz"), r"(train|test)/(neg|pos)/\d+_\d+\.txt")
    rows = ({"text": _decoded(content), "label": _SENTIMENTS[path[2]], "split": path[1]} for path, content in files)
    return [_shuffled(rows)]


def polarity2(fetch: Fetch) -> Tables:
    files = _members(fetch("review_polarity.tar.gz"), r"(neg|pos)/cv\d+_\d+\.txt")
    rows = ({"text": _decoded(content).strip(), "label": _SENTIMENTS[path[1]]} for path, content in files)
    return [_split_at_random(rows)]


def thucnews(fetch: Fetch) -> Tables:
    """Take a sample of this copy's development file for training, and of its test file for testing."""
    rows = []
    for split, name, size in (("train", "dev.txt", 4500), ("test", "test.txt", 1500)):
        lines = _lines(fetch(name))
        for line in random.Random(1).sample(lines, min(size, len(lines))):
            text, number = line.rsplit("\t", 1)
            rows.append({"text": text, "label": _THUCNEWS[int(number)], "split": split})
    return [_shuffled(rows)]


# Pairs and records


def stsb(fetch: Fetch) -> Tables:
    rows = [
        row | {"score": float(row["score"]), "split": split}
        for split, name in (("train", "train"), ("val", "dev"), ("test", "test"))
        for row in _csv_rows(fetch(f"stsb-en-{name}.csv"), fieldnames=["left_text", "right_text", "score"])
    ]
    return [rows]


def product_tables(fetch: Fetch) -> Tables:
    """Return the records of both sides, and the labelled pairs."""
    records = []
    for source, prefix, name in (("left", "a", "tableA.csv"), ("right", "b", "tableB.csv")):
        for row in _csv_rows(fetch(name)):
            record = {"id": prefix + row.pop("id"), "source": source}
            record |= {column: value or None for column, value in row.items()}
            records.append(record | {"price": float(row["price"]) if row["price"] else None})
    pairs = [
        {"left_id": f"a{row['ltable_id']}", "right_id": f"b{row['rtable_id']}", "label": int(row["label"])}
        | {"split": split}
        for split, name in (("train", "train.csv"), ("val", "valid.csv"), ("test", "test.csv"))
        for row in _csv_rows(fetch(name))
    ]
    return [records, pairs]


# Questions


def scifact(fetch: Fetch) -> Tables:
    """Return the abstracts, the claims and the judgements."""
    archive = fetch("scifact.zip")
    abstracts = map(json.loads, _lines(_member(archive, "corpus.jsonl")))
    corpus = [{"id": row["_id"], "title": row["title"], "text": row["text"]} for row in abstracts]
    splits = {}
    judgements = []
    for split in ("train", "test"):
        for row in _csv_rows(_member(archive, f"qrels/{split}.tsv"), delimiter="\t"):
            query = row["query-id"]
            splits[query] = split
            judgements.append({"query_id": query, "document_id": row["corpus-id"], "relevance": int(row["score"])})
    claims = map(json.loads, _lines(_member(archive, "queries.jsonl")))
    queries = [{"id": row["_id"], "text": row["text"], "split": splits[row["_id"]]} for row in claims]
    return [corpus, queries, judgements]


def cranfield(fetch: Fetch) -> Tables:
    """The judgements name a query by its place in the file, and grade from 1, the best, to 4. Ours put 4 first."""
    archive = fetch("cran.tar.gz")
    abstracts = _smart_records(_member(archive, "cran.all.1400"))
    corpus = [{"id": each["I"], "title": _one_line(each["T"]), "text": _one_line(each["W"])} for each in abstracts]
    questions = enumerate(_smart_records(_member(archive, "cran.qry")), 1)
    queries = [{"id": str(number), "text": _one_line(each["W"]), "split": "test"} for number, each in questions]
    judgements = [
        {"query_id": query, "document_id": document, "relevance": 5 - int(grade)}
        for query, document, grade in map(str.split, _lines(_member(archive, "cranqrel")))
        if int(grade) > 0
    ]
    return [corpus, queries, judgements]


def xquad(fetch: Fetch) -> Tables:
    """Return the articles, and the questions. `answer_start` counts characters from the article's start."""
    articles = []
    questions = []
    for number, article in enumerate(json.loads(fetch("xquad.en.json"))["data"]):
        text = "\n\n".join(paragraph["context"] for paragraph in article["paragraphs"])
        articles.append({"id": str(number), "title": article["title"], "text": text})
        offset = 0
        for place, paragraph in enumerate(article["paragraphs"]):
            for question in paragraph["qas"]:
                row = {"id": question["id"], "text": question["question"], "article_id": str(number)}
                start = offset + question["answers"][0]["answer_start"]
                questions.append(row | {"paragraph": place, "answer_start": start})
            offset += len(paragraph["context"]) + len("\n\n")
    return [articles, questions]
