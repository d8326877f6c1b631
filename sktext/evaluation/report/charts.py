"""The report's charts, as SVG. Their text stays text, so the browser's fonts show Chinese."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, StrMethodFormatter

from sktext.base.abilities import Ability, can
from sktext.compose.nesting import walk
from sktext.evaluation.report.wording import Wording
from sktext.evaluation.scores import Outcomes, calibration_bins
from sktext.evaluation.thresholds import landmarks, trace_coverage
from sktext.system.messages import escape_controls

_COLOUR = "#00796b"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "sktext",
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def draw_all(models: dict[str, Any], best: Outcomes, say: Wording) -> dict[str, Any]:
    """The template's variables for each network's training, and for the best model's confidence."""
    parts = [pair for name, model in models.items() for pair in walk(model, name)]
    networks = [(name, part) for name, part in parts if can(part, Ability.NETWORK)]
    curves = [to_svg(_training, say, name, net.history_) for name, net in networks if net.history_]
    if best.probabilities is None:
        return {"training_charts": curves}
    curve = trace_coverage(best)
    return {
        "training_charts": curves,
        "calibration_chart": to_svg(_calibration, say, calibration_bins(best)),
        "coverage_chart": to_svg(_coverage, say, curve),
        "landmarks": landmarks(curve),
    }


def to_svg(draw: Callable[..., None], *data: Any) -> str:
    with rc_context(_STYLE), warnings.catch_warnings():
        # matplotlib only measures the text, so its own fonts may lack the characters.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, file = Figure((5, 3)), io.StringIO()
        draw(figure.add_subplot(), *data)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", bbox_inches="tight", metadata=no_metadata)
    return "<svg" + file.getvalue().partition("<svg")[2]


def score_against_time(axes: Any, say: Wording, table: pd.DataFrame, metric: str) -> None:
    for name, row in table.iterrows():
        point = row["fit_seconds"], row[metric]
        axes.vlines(point[0], row[f"{metric}_low"], row[f"{metric}_high"], color=_COLOUR, alpha=0.4)
        axes.plot(*point, "o", color=_COLOUR)
        axes.annotate(escape_controls(name), point, xytext=(6, 2), textcoords="offset points")
    seconds = table["fit_seconds"]
    axes.set(xscale="log", xlim=(seconds.min() / 3.2, seconds.max() * 3.2))
    axes.set(xlabel=say("charts.seconds"), ylabel=say(f"metrics.{metric}"))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def count_bars(axes: Any, say: Wording, rows: pd.DataFrame, names: Any, title: str = "") -> None:
    axes.figure.set_figheight(1 + 0.22 * len(rows))
    places, counts = range(len(rows)), rows["count"]
    errors = [counts - rows["low"], rows["high"] - counts]
    axes.barh(places, counts, xerr=errors, color=_COLOUR, alpha=0.7)
    axes.set_yticks(places, [escape_controls(name[:40]) for name in names])
    axes.set(title=escape_controls(title), xlabel=say("counts.rows"))
    axes.invert_yaxis()


def share_over_time(axes: Any, say: Wording, rows: pd.DataFrame, title: str) -> None:
    rows = rows.reset_index(drop=True)
    low, high = rows["low"] / rows["rows"], rows["high"] / rows["rows"]
    axes.fill_between(rows.index, low, high, color=_COLOUR, alpha=0.2, linewidth=0)
    axes.plot(rows["share"], ".-", color=_COLOUR)
    for change, marker in (("up", "^"), ("down", "v")):
        axes.plot(rows["share"][rows["change"] == change], marker, color="#a8530f", markersize=8)
    named = rows["group"][:: len(rows) // 6 + 1]
    axes.set_xticks(named.index, list(map(escape_controls, named)), rotation=20)
    axes.set(title=escape_controls(title), ylabel=say("counts.share"), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _calibration(axes: Any, say: Wording, bins: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], "--", color="#999")
    sizes = 8 + 200 * bins["rows"] / bins["rows"].max()
    axes.scatter(bins["confidence"], bins["accuracy"], sizes, color=_COLOUR, alpha=0.7)
    axes.set(xlabel=say("rows.confidence"), ylabel=say("metrics.accuracy"))


def _coverage(axes: Any, say: Wording, curve: pd.DataFrame) -> None:
    axes.plot(curve["answered"], curve["accuracy"], color=_COLOUR)
    axes.set(xlabel=say("confidence.answered"), ylabel=say("confidence.accuracy"), xlim=(0, 1.02))


def _training(axes: Any, say: Wording, name: str, history: list[dict[str, Any]]) -> None:
    epochs = [record["epoch"] for record in history]
    for key in ("train_loss", "valid_loss"):
        if all(key in record for record in history):
            losses = [record[key] for record in history]
            axes.plot(epochs, losses, "o-", markersize=3, label=say(f"charts.{key}"))
    axes.set(title=escape_controls(name), xlabel=say("charts.epoch"), ylabel=say("charts.loss"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
