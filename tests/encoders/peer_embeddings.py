"""Write FOLDER/expected.json with the embeddings of sentence-transformers and model2vec. See scripts/encoders."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from model2vec import StaticModel
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from tokenizers import Tokenizer

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = [
    DEFAULT,
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-distilroberta-v1",  # positions from 2
    "sentence-transformers/distiluse-base-multilingual-cased-v2",  # a Dense module
]
TEXTS = [
    "Where is my card?",
    "  Spaces around, and a line\nbreak. ",
    "Wo ist meine Karte? 北京 naïve 😍 \U00013000",
    "A <pad> and a [PAD] in the text",
    " ".join(f"Parcel {number} was late, but the courier apologised." for number in range(70)),
]


def saved_models(folder):
    """Yield variants of the default, as today's library saves them: prompts, a shorter limit, bfloat16, static."""
    model = SentenceTransformer(DEFAULT, device="cpu", prompts={"query": "Query: ", "document": "A passage: "})
    model.max_seq_length = 40
    model[1].include_prompt = False
    model.save(str(folder / "prompts"), create_model_card=False)
    yield str(folder / "prompts")

    tokenizer = Tokenizer.from_file(str(folder / "prompts/tokenizer.json"))
    tokenizer.no_truncation()
    table = model[0].auto_model.embeddings.word_embeddings.weight.detach().numpy().copy()
    model.to(torch.bfloat16).save(str(folder / "bfloat16"), create_model_card=False)
    yield str(folder / "bfloat16")

    static = SentenceTransformer(modules=[StaticEmbedding(tokenizer, table)], device="cpu")
    static.save(str(folder / "static"), create_model_card=False)
    yield str(folder / "static")

    weights = np.linspace(0.1, 1, len(table))
    mapping = np.arange(len(table)) % 1000
    StaticModel(table[2000:3000], tokenizer, weights=weights, token_mapping=mapping).save_pretrained(
        folder / "model2vec"
    )
    yield str(folder / "model2vec")


def embeddings(name):
    """Yield each role, with its embeddings."""
    if name.endswith("model2vec"):
        yield None, StaticModel.from_pretrained(name).encode(TEXTS)
        return
    model = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
    yield None, model.encode(TEXTS, batch_size=1)
    if any(model.prompts.values()):
        yield "query", model.encode_query(TEXTS, batch_size=1)
        yield "passage", model.encode_document(TEXTS, batch_size=1)


def main():
    torch.set_num_threads(1)
    folder = Path(sys.argv[1])
    names = sys.argv[2:] or [*MODELS, *saved_models(folder)]
    cases = [(name, role, vectors.tolist()) for name in names for role, vectors in embeddings(name)]
    (folder / "expected.json").write_text(json.dumps({"texts": TEXTS, "cases": cases}))


if __name__ == "__main__":
    main()
