"""What released commands write: columns in order, and keys of summary.json. ID and LABEL are the input's types."""

import json
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq


class Layout(NamedTuple):
    tables: dict[str, str]
    keys: str


REJECTS = "id ID, source string, reason string, detail string"
UNLABELLED = "id ID, prediction LABEL, confidence double, probabilities map<LABEL, double>"
PREDICTIONS = f"{UNLABELLED}, label LABEL"
NEAREST = "query_id ID, neighbor_id ID, rank int32, distance double"
FLOWS = "left_id ID, right_id ID, left_word string, right_word string, mass double, cost double"
SCORES = (
    "macro_f1 double, test_rows int64, unanswered int64, train_seconds double, score_seconds double, capped bool, "
    "settings string"
)
CORPUS = {
    "documents": "id ID, label LABEL, word_ids list<int32>, counts list<int32>, key int64, text_hash int64",
    "vectors": "word_id int32, word string, vector large_list<float>",
}
PLAIN = CORPUS | {"word_weights": "word string, weight float"}
LEARNED = PLAIN | {"projection": "row int32, vector large_list<float>"}
CLASSES = {"classes": "label LABEL"}
SPARSE = CLASSES | {
    "intercepts": "label LABEL, intercept double",
    "vocabulary": "word string, idf double",
    "word_weights": "word string, weight double, label LABEL",
}
REASONS = {
    "neighbors": f"{NEAREST}, neighbor_label LABEL, vote double",
    "flows": FLOWS,
    "sentences": "id ID, position int32, sentence string, ratio double",
    "contributions": "id ID, word string, count int32, contribution double, against LABEL",
}

EVERY_SUMMARY = "command contents counts program settings timings versions warnings"
READ = "coverage truncated_documents vectors"
TRAINED = f"{READ} classes convergence resumed vote"
SEARCHED = f"{READ} exact search"

LAYOUTS = {
    "train": Layout(LEARNED | CLASSES, TRAINED),
    "train, blend": Layout(
        LEARNED | CLASSES | {f"sparse/{name}": columns for name, columns in SPARSE.items()}, f"{TRAINED} blend"
    ),
    "train-sparse": Layout(
        SPARSE,
        "classes convergence group_kinds groups objective resumed shards strengths truncated_documents tuning words",
    ),
    "predict": Layout({"predictions": PREDICTIONS}, f"{SEARCHED} model"),
    "predict, unlabelled": Layout({"predictions": UNLABELLED}, f"{SEARCHED} model"),
    "evaluate": Layout({"predictions": PREDICTIONS}, f"{SEARCHED} metrics model"),
    "evaluate, sparse": Layout({"predictions": PREDICTIONS}, "metrics model truncated_documents"),
    "explain": Layout(REASONS | {"predictions": PREDICTIONS}, f"{SEARCHED} model"),
    "explain, unlabelled": Layout(REASONS | {"predictions": UNLABELLED}, f"{SEARCHED} model"),
    "explain, pairs": Layout({"flows": FLOWS}, f"{READ} exact model"),
    "neighbors": Layout({"neighbors": f"{NEAREST}, neighbor_label LABEL"}, SEARCHED),
    "neighbors, unlabelled": Layout({"neighbors": NEAREST}, SEARCHED),
    "distances": Layout({"distances": "left_id ID, right_id ID, distance double"}, f"{READ} exact pairs"),
    "index": Layout(PLAIN, f"{READ} documents"),
    "index, learned": Layout(LEARNED, f"{READ} documents"),
    "index, addition": Layout(CORPUS, f"{READ} documents"),
    "report": Layout(
        {"label_errors": "id ID, label LABEL, suggested_label LABEL, agreeing int32, distance double"},
        f"{SEARCHED} metrics model sample",
    ),
    "compare": Layout(
        {
            "predictions": "method string, split int64, source string, id ID, prediction LABEL, label LABEL",
            "results": "method string, error double, error_low double, error_high double, p_value double, "
            f"p_adjusted double, {SCORES}, prepare_seconds double",
            "splits": f"method string, split int64, error double, {SCORES}",
        },
        "best methods resumed skipped splits",
    ),
}
ADDED_TABLES = (
    "held_out",
    "training_rows",
    "sparse/training_rows",
    "texts",
    "words",
    "context_projection",
    "embedding_weights",
    "novelty_references",
    "quick_weights",
    "class_words",
    "drift_answers",
    "drift_counts",
    "drift_totals",
    "drift_unseen",
    "drift_words",
)
ADDED_COLUMNS = {
    "documents": ", context binary",
    "flows": ", context_cost double",
    "label_errors": ", label_probability double",
    "predictions": ", novelty double, stage string",
}


def spelled(kind):
    """Spell an Arrow type without nullability, or the names of its children."""
    if pa.types.is_map(kind):
        return f"map<{spelled(kind.key_type)}, {spelled(kind.item_type)}>"
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"{str(kind).partition('<')[0]}<{spelled(kind.value_type)}>"
    return str(kind)


def assert_layout(folder, name, ids="string", labels="string"):
    """The folder has these tables and rejects/, whose files start with the released columns. Keys may be added."""
    tables, keys = LAYOUTS[name]
    found = {}
    for file in folder.rglob("*.parquet"):
        columns = ", ".join(f"{field.name} {spelled(field.type)}" for field in pq.read_schema(file))
        table = file.parent.relative_to(folder).as_posix()
        if table in tables or table == "rejects" or table not in ADDED_TABLES:
            found.setdefault(table, set()).add(columns.removesuffix(ADDED_COLUMNS.get(table, "") * (name != "compare")))
    assert found == {
        table: {columns.replace("ID", ids).replace("LABEL", labels)}
        for table, columns in (tables | {"rejects": REJECTS}).items()
    }
    assert set(f"{EVERY_SUMMARY} {keys}".split()) <= json.loads((folder / "summary.json").read_text()).keys()
