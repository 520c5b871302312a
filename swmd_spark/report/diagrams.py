"""Lay out the parts of an explanation for the templates: flows as links, and sentences as shades."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from swmd_spark.training.calibration import NEAREST

NEIGHBORS_DRAWN = NEAREST  # which every search for a vote finds
_LINKS = 12
_SWEEPS = 3
_ROW = 21  # pixels
_THICKEST = 13
_SHADED_CHARACTERS = 12_000
_SENTENCE_CHARACTERS = 1500
_MARKED = 3
_FAINTEST_SCALE = 0.05  # ratios within 5% of 1 never get the full shade
_WORDS_A_SIDE = 8


class Link(NamedTuple):
    left_word: str
    right_word: str
    mass: float
    cost: float
    left_y: float
    right_y: float
    thickness: float
    kind: str  # same, near or far


class FlowDiagram(NamedTuple):
    left: dict[str, float]  # each word's height
    right: dict[str, float]
    links: list[Link]
    height: float
    mass: float  # that the links carry
    dearest: pd.DataFrame  # the flows whose words add the most to the distance


def _facing(words: pd.Series, partners: pd.Series, order: list[str]) -> list[str]:
    """Sort one side's words by the mean place of their partners on the other, so that few links cross."""
    return list(partners.map(order.index).groupby(words, sort=False).mean().sort_values(kind="stable").index)


def flow_diagram(flows: pd.DataFrame, distance: float, context_cost: float = 0.0) -> FlowDiagram:
    """Link the words of the heaviest flows."""
    shown = flows.head(_LINKS)
    lefts = list(dict.fromkeys(shown["left_word"]))
    for _ in range(_SWEEPS):
        rights = _facing(shown["right_word"], shown["left_word"], lefts)
        lefts = _facing(shown["left_word"], shown["right_word"], rights)
    height = _ROW * max(len(lefts), len(rights))
    left, right = (
        {word: round(height * (at + 0.5) / len(words), 1) for at, word in enumerate(words)} for words in (lefts, rights)
    )
    links = []
    for one, other, mass, cost in shown.itertuples(index=False):
        thickness = round(max(1, _THICKEST * mass / shown["mass"].max()), 1)
        kind = "same" if one == other else "near" if cost <= distance * (1 + 1e-9) else "far"
        links.append(Link(one, other, mass, cost, left[one], right[other], thickness, kind))
    parts = flows.assign(part=flows["mass"] * (flows["cost"] - context_cost))
    return FlowDiagram(left, right, links, height, shown["mass"].sum(), parts[parts["part"] > 0].nlargest(3, "part"))


class Shade(NamedTuple):
    sentence: str
    ratio: float
    strength: float  # from −1, the most against, to 1
    marked: bool  # among the strongest, whose ratios are printed
    skipped: int  # sentences left out before it


def shades(sentences: pd.DataFrame) -> tuple[list[Shade], int]:
    """Shade sentences by their log ratio. Of a long text keep the strongest, and count those left out at the end."""
    logs = np.log(sentences["ratio"].to_numpy())
    strengths = logs / np.abs(logs).max(initial=_FAINTEST_SCALE)
    ranked = np.argsort(-np.abs(logs), kind="stable")
    texts = [
        text if len(text) <= _SENTENCE_CHARACTERS else text[:_SENTENCE_CHARACTERS] + "…"
        for text in sentences["sentence"]
    ]
    lengths = np.cumsum([len(texts[at]) + 20 for at in ranked])
    kept = np.sort(ranked[lengths <= _SHADED_CHARACTERS])
    gaps = np.diff(kept, prepend=-1, append=len(texts)) - 1
    marked = {at for at in ranked[:_MARKED] if abs(strengths[at]) > 0.1}
    return [
        Shade(texts[at], sentences["ratio"].iloc[at], round(strengths[at], 2), at in marked, gap)
        for at, gap in zip(kept, gaps, strict=False)
    ], gaps[-1]


def strongest_features(features: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Do as `strongest_words` does. Each `word` is a feature with its value."""
    return strongest_words(features.assign(word=features["feature"] + ": " + features["value"].fillna("missing")))


def strongest_words(contributions: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the words that do the most for the prediction, and against it, each with its `share` of the largest."""
    values = contributions["contribution"]
    scaled = contributions.assign(share=values.abs() / values.abs().max())
    return scaled[values > 0].nlargest(_WORDS_A_SIDE, "share"), scaled[values < 0].nlargest(_WORDS_A_SIDE, "share")
