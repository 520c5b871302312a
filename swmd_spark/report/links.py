"""The page of `swmd link`: the doubtful pairs side by side, and some sure ones."""

from swmd_spark.link.linking import Linkage
from swmd_spark.link.outputs import DOUBTFUL
from swmd_spark.report.markup import render
from swmd_spark.report.thresholds import marked

PAGE = "links.html"
_MOST_DOUBTFUL = 100
_MOST_SURE = 20


def links_page(found: Linkage, left_name: str, right_name: str) -> str:
    page = render(
        PAGE,
        left_name=left_name,
        right_name=right_name,
        counts=found.links.counts(),
        held_out=found.held_out,
        limits=DOUBTFUL,
        doubtful=found.links.doubtful_examples(_MOST_DOUBTFUL),
        sure=found.links.matched_examples(_MOST_SURE),
        marked=marked,
    )
    return str(page)
