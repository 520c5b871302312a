"""The tables and the chart of `benchmarks.cascade`."""

from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from benchmarks.harness import print_header, print_row
from benchmarks.labelling_peers import PEERS

Results = dict[str, dict[str, Any]]  # by corpus, and then by part
_TITLES = {"cascade": "swmd predict", "no cascade": "--no-cascade", "release": "earlier release"}
_METHODS = (*_TITLES, *PEERS)


def _percent(share: float | None, digits: int = 1) -> str:
    return "" if share is None else f"{100 * share:.{digits}f}"


def _rate(run: dict[str, Any]) -> float:
    return run["rows"] / run["core_seconds"]


def _on_all_corpora(results: Results) -> list[str]:
    return [method for method in _METHODS if all(method in found for found in results.values())]


def _is_on_a_sample(found: dict[str, Any], method: str) -> bool:
    run = found[method]
    return method == "release" and (run["train_rows"] < found["train"]["rows"] or run["timed_rows"] < run["rows"])


def print_tables(results: Results) -> None:
    _print_predictions(results)
    _print_models(results)
    _print_other_commands(results)


def _print_predictions(results: Results) -> None:
    print_header("Corpus", "Method", "Error, %", "Core-seconds", "Texts a core-second", "The default's speed-up")
    for name, found in results.items():
        for method in (method for method in _METHODS if method in found):
            run = found[method]
            title = _TITLES.get(method, method)
            if _is_on_a_sample(found, method):
                title += f" (trained on {run['train_rows']:,} rows, timed on {run['timed_rows']:,})"
            speed_up = f"{_rate(found['cascade']) / _rate(run):.1f}"
            print_row(
                name, title, _percent(run["error"], 2), f"{run['core_seconds']:.1f}", f"{_rate(run):,.0f}", speed_up
            )
    for method in _on_all_corpora(results)[1:] if results else ():
        speed_up = geometric_mean(_rate(found["cascade"]) / _rate(found[method]) for found in results.values())
        print_row("Geometric mean", _TITLES.get(method, method), "", "", "", f"{speed_up:.1f}")


def _print_models(results: Results) -> None:
    print_header("Corpus", "Quick, %", "Accepted, %", "Error among them, %", "Import, s", "Load, s", "One ticket, ms")
    for name, found in results.items():
        accepting = found["accepting"]
        shares = map(
            _percent, (found["cascade"]["quick_share"], accepting["accepted_share"], accepting["accepted_error"])
        )
        ticket = found["ticket"]
        print_row(name, *shares, f"{ticket['import']:.2f}", f"{ticket['load']:.2f}", f"{1000 * ticket['median']:.1f}")


def _print_other_commands(results: Results) -> None:
    print_header("Corpus", "Command", "Rows", "Core-seconds", "Seconds", "Peak memory, GiB")
    for name, found in results.items():
        for part, run in found.items():
            if part not in _METHODS and run and "core_seconds" in run:
                usage = (f"{run['seconds']:.0f}", f"{run['peak_bytes'] / 2**30:.1f}") if "seconds" in run else ("", "")
                print_row(name, part, f"{run['rows']:,}", f"{run['core_seconds']:.1f}", *usage)


def draw_chart(results: Results, path: Path) -> None:
    """Draw each method's mean error against the geometric mean of its rate, over the corpora."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for method in _on_all_corpora(results):
        rate = geometric_mean(_rate(found[method]) for found in results.values())
        error = 100 * mean(found[method]["error"] for found in results.values())
        colour = "tab:blue" if method in _TITLES else "tab:gray"
        title = _TITLES.get(method, method)
        if any(_is_on_a_sample(found, method) for found in results.values()):  # so its error is not comparable
            axes.axvline(rate, color=colour, linestyle=":")
            axes.text(rate, 0.97, f" {title}", transform=axes.get_xaxis_transform(), va="top", color=colour)
        else:
            axes.scatter(rate, error, color=colour)
            offset = (0, -15 if method == "no cascade" else 7)  # which has about the default's error
            axes.annotate(title, (rate, error), xytext=offset, textcoords="offset points", ha="center", color=colour)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.margins(0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Texts a core-second, whole command (geometric mean)")
    axes.set_ylabel(f"Test error, % (mean of {len(results)} corpora)")
    figure.savefig(path, dpi=130)
