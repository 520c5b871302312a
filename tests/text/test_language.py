import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, models

from swmd_spark.progress import Progress
from swmd_spark.text.language import check_language, other_than_english
from swmd_spark.text.stop_words import function_words

GERMAN, ENGLISH = "Meine Karte ist noch nicht da, und ich warte", "The die is cast, per la Times"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (GERMAN, "German"),
        ("Je ne trouve pas mes clés dans la voiture", "French"),
        ("Dónde está mi tarjeta, por favor", "Spanish"),
        ("Моя карта не работает", "Cyrillic"),
        ("我的iOS卡不能用了", "Chinese characters"),
        ("บัตรใช้ไม่ได้", "Thai"),
        (ENGLISH, None),
        ("café crème 😍", None),
        ("12345", None),
    ],
)
def test_a_texts_script_or_language(text, name):
    assert other_than_english(text) == name


@pytest.mark.parametrize("corpus", ["twitter", "banking77", "20news", "classic4"])
def test_english_corpora_are_taken_for_english(sample_data, corpus):
    texts = pq.read_table(sample_data / "corpora" / f"{corpus}.parquet")["text"][:200].to_pylist()
    assert sum(bool(other_than_english(text[:200])) for text in texts) < 10


@pytest.mark.parametrize(
    ("more", "texts", "warned"),
    [(0, [GERMAN, ENGLISH], True), (0, [GERMAN, *[ENGLISH] * 9], False), (200, [GERMAN], False), (0, [], False)],
)
def test_only_an_english_encoder_on_many_other_texts_brings_the_warning(tmp_path, more, texts, warned):
    pieces, progress = [*function_words(), *(f"ж{number}" for number in range(more))], Progress()
    Tokenizer(models.WordLevel({piece: at for at, piece in enumerate(pieces)}, "a")).save(str(tmp_path / "t.json"))
    check_language(texts, "hf:own", [tmp_path / "model.onnx", tmp_path / "t.json"], "--vectors", progress)
    assert ["such as German" in each for each in progress.warnings] == [True] * warned
