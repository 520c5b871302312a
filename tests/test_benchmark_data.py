"""Each corpus is a few made-up rows in its published layout, served from a mirror on this machine."""

import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow.parquet as pq
import pytest

from benchmarks import data
from benchmarks.corpora import CORPORA


def tar_of(files):
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode("latin-1")))
    return saved.getvalue()


def zip_of(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text.encode("latin-1"))
    return saved.getvalue()


def story(topics, text, split="TRAIN", listed="YES"):
    head = f'<REUTERS TOPICS="{listed}" LEWISSPLIT="{split}" CGISPLIT="TRAINING-SET" OLDID="1" NEWID="1">'
    names = "".join(f"<D>{topic}</D>" for topic in topics)
    return f"{head}\n<TOPICS>{names}</TOPICS>\n<PLACES><D>usa</D></PLACES>\n{text}</TEXT>\n</REUTERS>\n"


PARSED = (
    "<TEXT>&#2;\n<TITLE>ACME &lt;A> UP</TITLE>\n<DATELINE>  ROME - </DATELINE><BODY>Net rose.\n Reuter\n&#3;</BODY>"
)
REUTERS = [
    story(["earn"], PARSED),
    story(["acq"], '<TEXT TYPE="BRIEF">&#2;\n******<TITLE>ACME BUYS\n</TITLE>Blah blah blah.\n&#3;\n', "TEST"),
    story(["ship"], '<TEXT TYPE="UNPROC">&#2;\nPORT SHUT\n  by fog\n&#3;\n'),
    story(["grain", "wheat"], PARSED),
    story(["cocoa"], PARSED),
    story(["earn"], PARSED, "NOT-USED"),
    story(["earn"], PARSED, listed="NO"),
]
CRANFIELD = tar_of(
    {
        "cran.all.1400": ".I 1\n.T\nwings .\n.A\nann\n.W\nwings .\n  they lift .\n.I 2\n.T\n.A\n.B\n.W\n",
        "cran.qry": ".I 001\n.W\nwhat\nlifts .\n.I 004\n.W\nwhat drags .\n",
        "cranqrel": "1 1 1 \n1 2 -1 \n2 1 4 \n",
    }
)
PRODUCTS = {"tableA.csv": 'id,name,price\n0,"tv, 40in",9.5\n', "tableB.csv": "id,name,price\n0,,\n"} | {
    f"{split}.csv": "ltable_id,rtable_id,label\n0,0,1\n" for split in ("train", "valid", "test")
}
PRODUCT_ROWS = [
    ("id source name price", [("a0", "left", "tv, 40in", 9.5), ("b0", "right", None, None)]),
    ("left_id right_id label split", [("a0", "b0", 1, split) for split in ("train", "val", "test")]),
]
TREES = {"trainDevTestTrees_PTB.zip": zip_of({"trees/dev.txt": "(1 (2 -LRB-) (0 (2 a) (0 bore)))\n(2 (2 a) (2 b))\n"})}
QUESTION = {"id": "q", "question": "Who?", "answers": [{"answer_start": 3, "text": "Ann"}]}
ARTICLE = {"title": "T", "paragraphs": [{"context": "One.", "qas": []}, {"context": "By Ann.", "qas": [QUESTION]}]}

# For each corpus: its files, and then some columns of each table with their rows
CASES = {
    "banking77": (
        {"train.csv": 'text,category\r\n"Lost, £5\ntoo",lost\r\n', "test.csv": "text,category\r\nPIN?,pin\r\n"},
        [("text label split", [("Lost, £5\ntoo", "lost", "train"), ("PIN?", "pin", "test")])],
    ),
    "banking77-shot10": ({"seq.in": "a b\nc\n", "label": "x\ny\n"}, [("text label", [("a b", "x"), ("c", "y")])]),
    "nlupp-banking": (
        {f"fold{fold}.json": "[]" for fold in range(20)}
        | {"fold1.json": '[{"text": "a", "intents": ["x", "y"]}]', "fold2.json": '[{"text": "b"}]'},
        [("text labels split", [("a", ["x", "y"], "test"), ("b", [], "train")])],
    ),
    "twitter": (
        {"all_twitter_by_line.txt": '"positive"\t  so  good \n' * 10},
        [("text label split", [("so good", "positive", "train")] * 7 + [("so good", "positive", "test")] * 3)],
    ),
    "sst2": (TREES, [("text label split", [("-LRB- a bore", "negative", "dev")])]),
    "sst5": (TREES, [("text label", [("-LRB- a bore", "negative"), ("a b", "neutral")])]),
    "r8": (
        {"reuters21578.tar.gz": tar_of({"reut2-000.sgm": "".join(REUTERS), "README.txt": ""})},
        [
            (
                "text label split",
                [
                    ("ACME <A> UP\n\nNet rose.\n Reuter", "earn", "train"),
                    ("ACME BUYS", "acq", "test"),
                    ("PORT SHUT\n  by fog", "ship", "train"),
                ],
            )
        ],
    ),
    "bbcsport": (
        {"bbcsport-fulltext.zip": zip_of({"bbcsport/README.TXT": "", "bbcsport/rugby/001.txt": "A £2m deal\n"})},
        [("text label", [("A £2m deal", "rugby")])],
    ),
    "ohsumed10": (
        {
            "ohsumed-first-20000-docs.tar.gz": tar_of(
                {f"ohsumed-first-20000-docs/{path}/0001": "Flu.\n" for path in ("training/C01", "test/C10", "test/C11")}
            )
        },
        [("text label split", [("Flu.", "C01", "train"), ("Flu.", "C10", "test")])],
    ),
    "classic4": (
        {
            "cacm/cacm.tar.gz": tar_of({"cacm.all": ".I 1\n.T\nSorting\n.B\nCACM 1958\n.X\n1\t5\t1\n"}),
            "cisi/cisi.tar.gz": tar_of({"CISI.ALL": ".I 1\r\n.T \r\nBooks\r\n.A\r\nAnn\r\n.W\r\n   On loans.\r\n"}),
            "cran/cran.tar.gz": CRANFIELD,
            "medl/med.tar.gz": tar_of({"MED.ALL": ".I 1\n.W\n bones .\n"}),
        },
        [
            (
                "label text",
                [
                    ("cacm", "Sorting"),
                    ("cisi", "Books\n\nOn loans."),
                    ("cran", "wings .\nthey lift ."),
                    ("med", "bones ."),
                ],
            )
        ],
    ),
    "amazon4": (
        {
            "domain_sentiment_data.tar.gz": tar_of(
                {
                    f"sorted_data_acl/kitchen_&_housewares/{kind}.review": "<review_text>\nA pan\n</review_text>\n"
                    for kind in ("positive", "unlabeled")
                }
            )
        },
        [("text label sentiment", [("A pan", "kitchen", "positive")])],
    ),
    "20news": (
        {"20news-bydate.tar.gz": tar_of({"20news-bydate-test/comp.os.ms-windows.misc/9141": "From: é\n"})},
        [("text label split", [("From: é\n", "comp.os.ms-windows.misc", "test")])],
    ),
    "imdb": (
        {"aclImdb_v1.tar.gz": tar_of({"aclImdb/test/neg/0_2.txt": "Dull", "aclImdb/train/unsup/0_0.txt": "Hm"})},
        [("text label split", [("Dull", "negative", "test")])],
    ),
    "polarity2": (
        {"review_polarity.tar.gz": tar_of({"txt_sentoken/pos/cv000_29590.txt": "fun . \n", "../outside": "x"})},
        [("text label", [("fun .", "positive")])],
    ),
    "thucnews-zh": (
        {"dev.txt": "股票涨\t2\n", "test.txt": "球赛\t7\n"},
        [("text label split", [("股票涨", "stocks", "train"), ("球赛", "sports", "test")])],
    ),
    "stsb-pairs": (
        {f"stsb-en-{split}.csv": '"A, b",C,2.5\n' for split in ("train", "dev", "test")},
        [("left_text right_text score split", [("A, b", "C", 2.5, split) for split in ("train", "val", "test")])],
    ),
    "abt-buy": (PRODUCTS, PRODUCT_ROWS),
    "walmart-amazon": (PRODUCTS, PRODUCT_ROWS),
    "scifact": (
        {
            "scifact.zip": zip_of(
                {
                    "scifact/corpus.jsonl": '{"_id": "7", "title": "T", "text": "Cells.", "metadata": {}}\n',
                    "scifact/queries.jsonl": '{"_id": "1", "text": "Claim.", "metadata": {}}\n',
                    "scifact/qrels/train.tsv": "query-id\tcorpus-id\tscore\n",
                    "scifact/qrels/test.tsv": "query-id\tcorpus-id\tscore\n1\t7\t1\n",
                }
            )
        },
        [
            ("id title text", [("7", "T", "Cells.")]),
            ("id text split", [("1", "Claim.", "test")]),
            ("query_id document_id relevance", [("1", "7", 1)]),
        ],
    ),
    "cranfield": (
        {"cran.tar.gz": CRANFIELD},
        [
            ("id title text", [("1", "wings .", "wings . they lift ."), ("2", "", "")]),
            ("id text", [("1", "what lifts ."), ("2", "what drags .")]),
            ("query_id document_id relevance", [("1", "1", 4), ("2", "1", 1)]),
        ],
    ),
    "xquad": (
        {"xquad.en.json": json.dumps({"data": [ARTICLE]})},
        [("id text", [("0", "One.\n\nBy Ann.")]), ("text article_id paragraph answer_start", [("Who?", "0", 1, 9)])],
    ),
}


def served_files(prefix, names):
    return {
        f"/{prefix}/{CORPORA[name].home.partition('://')[2]}{path}": body.encode() if isinstance(body, str) else body
        for name in names
        for path, body in CASES[name][0].items()
    }


@pytest.fixture(scope="module")
def server():
    """`/whole` has every corpus. `/faulty` has polarity2, and hangs up in the middle of twitter."""
    files = served_files("whole", CASES) | served_files("faulty", ["polarity2", "twitter"])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in files:
                return self.send_error(404)
            body = files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            is_cut = self.path.startswith("/faulty") and "twitter" in self.path
            return self.wfile.write(body[: len(body) // 2] if is_cut else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("name", CORPORA)
def test_each_published_layout_is_read(name, server, tmp_path, capsys):
    assert data.main([str(tmp_path), "--mirror", f"{server}/whole", "--corpora", name]) == 0

    for table, (columns, expected) in zip(CORPORA[name].sizes, CASES[name][1], strict=True):
        rows = pq.read_table(tmp_path / f"{table}.parquet", columns=columns.split()).to_pylist()
        assert sorted(tuple(row.values()) for row in rows) == sorted(expected)
    assert "WARNING: the benchmarks' figures are of" in capsys.readouterr().out
    assert CORPORA[name].credit in (tmp_path / "CREDITS.md").read_text(encoding="utf-8")


def test_failed_downloads_are_named_and_leave_no_file_and_a_rerun_fetches_only_them(server, tmp_path, capsys):
    arguments = [str(tmp_path / "data"), "--corpora", "twitter", "r8", "polarity2", "--mirror"]

    assert data.main([*arguments, f"{server}/faulty"]) == 1

    printed = capsys.readouterr()
    assert printed.out.count("could not reach") == 2
    assert "Missing: twitter, r8." in printed.err
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["CREDITS.md", "data", "polarity2.parquet"]
    assert data.main([*arguments, f"{server}/whole"]) == 0
    assert "polarity2: already there" in capsys.readouterr().out
