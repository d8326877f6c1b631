"""A comparison in words, for the terminal and the report alike."""

import pandas as pd

from sktext.reporting.wording import ENGLISH, Wording
from sktext.selection.outcomes import METRICS

_LEVEL = 0.05


def leaderboard(table: pd.DataFrame, say: Wording = ENGLISH) -> tuple[list[str], list[list[str]]]:
    """The columns' names, and a row for each model that worked."""
    metrics = [name for name in table if name in METRICS]
    rows = [
        [
            str(name),
            *(
                say("board.score", score=row[m], low=row[f"{m}_low"], high=row[f"{m}_high"])
                for m in metrics
            ),
            f"{row['p_value']:.3f}" if row["p_value"] >= 0.001 else "<0.001",
            f"{row['fit_seconds']:,.1f}",
            f"{row['rows_per_second']:,.0f}",
            f"{row['megabytes']:,.1f}",
        ]
        for name, row in table[table["error"] == ""].iterrows()
    ]
    names = [say(f"metrics.{metric}") for metric in metrics]
    return [say("board.model"), *names, "p", say("board.seconds"), say("board.speed"), "MB"], rows


def verdict(table: pd.DataFrame, metric: str, say: Wording = ENGLISH) -> str:
    """Name the best model, unless a quicker one may be as good."""
    worked = table[table["error"] == ""]
    best, name = worked[metric].idxmax(), say(f"metrics.{metric}")
    if len(worked) == 1:
        return say("board.alone", best=best)
    rivals = worked[worked["p_value"] >= _LEVEL].drop(best, errors="ignore")
    if rivals.empty:
        return say("board.clear", best=best, metric=name)
    doubt = say("board.close", best=best, metric=name, rivals=say.join(rivals.index))
    quickest = rivals["fit_seconds"].idxmin()
    ratio = worked["fit_seconds"][best] / rivals["fit_seconds"][quickest]
    return f"{doubt} {say('board.quicker', model=quickest, ratio=ratio)}" if ratio >= 2 else doubt
