import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from scipy.spatial.distance import pdist

from swmd_spark.report import charts, cloud, maps
from swmd_spark.report.findings import HeavyWord
from swmd_spark.report.markup import abridge
from swmd_spark.report.palette import COLOURS, Palette
from swmd_spark.report.pictures import house_style
from swmd_spark.training.scores import classification_scores
from swmd_spark.transport.documents import Documents
from swmd_spark.transport.metric import Metric

# Linear RGB as seen without each kind of cone (Machado, Oliveira and Fernandes, 2009).
BLINDNESSES = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("blindness", BLINDNESSES)
def test_colours_stay_apart_for_colour_blind_readers(blindness):
    linear = np.array([to_rgb(colour) for colour in (*COLOURS, "white")]) ** 2.2
    seen = np.clip(linear @ np.transpose(BLINDNESSES[blindness]), 0, 1) ** (1 / 2.2)
    assert pdist(seen).min() > 0.1
    assert pdist(seen[:2])[0] > 0.7  # these two are used without shapes


def test_no_two_of_the_first_49_classes_look_alike():
    palette = Palette(range(60))
    assert len({palette[label][1:] for label in range(60)}) == 50
    assert [label for label, _ in palette.legend([59, 3, None])] == [3, "other or none"]


@given(st.text(), st.integers(5, 40))
def test_an_abridged_label_is_one_printable_line_that_keeps_both_ends(middle, width):
    name = abridge(f"ab{middle}yz", width)
    assert (name[:2], name[-2:], name.isprintable(), len(name) <= width) == ("ab", "yz", True, True)


@settings(max_examples=8)
@given(
    st.lists(st.text("aWi-", min_size=1, max_size=30), min_size=1, max_size=40),
    st.sampled_from([cloud.WIDE, cloud.NARROW]),
)
def test_a_cloud_draws_every_word_and_none_over_another(words, width):
    heavy = [HeavyWord(word, at % 9, 0.1, 1 / (at + 1), 0.5, 0.1) for at, word in enumerate(words)]
    with house_style():
        boxes = [text.get_window_extent() for text in cloud.word_cloud(heavy, Palette(range(9)), width).axes[0].texts]
    assert len(boxes) == len(words)
    assert not any(one.padded(-1).overlaps(other.padded(-1)) for one, other in itertools.combinations(boxes, 2))


def test_the_confusion_matrix_loses_no_row_however_many_classes():
    counts = [(label, label, label + 1) for label in range(40)] + [(39, None, 2), (0, 39, 3), (77, 0, 1)]
    with house_style():
        (axes,) = charts.confusion_matrix(classification_scores(counts, list(range(40)))).axes
    rows, columns = ([text.get_text() for text in side] for side in (axes.get_yticklabels(), axes.get_xticklabels()))
    cells = {
        (rows[int(y)], columns[int(x)]): int(text.get_text()) for text in axes.texts for x, y in [text.get_position()]
    }
    assert sum(cells.values()) == sum(rows for *_, rows in counts)
    assert (cells["39", "39"], cells["39", "(rejected)"], cells["(others)", "39"], len(rows)) == (40, 2, 3, 31)


@pytest.mark.parametrize("count", [maps.FEWEST_MAPPED, 40])
def test_a_map_keeps_two_groups_of_equal_documents_apart(count):
    labels = [row % 2 for row in range(count)]
    documents = Documents.from_lists([[label] for label in labels], [[1]] * count)
    layout = maps.lay_out(documents, 0, "", Metric(np.eye(2, dtype=np.float32)))
    assert maps.agreement(layout, labels) == 1
    assert maps.agreement(layout, [*[None] * (count - 1), 1]) == 0  # two missing labels do not agree
    assert all(other != row for row, other in enumerate(layout.nearest))
    assert ((layout.points > 0) & (layout.points < 1)).all()
