"""A comparison in words, for the terminal and the report alike."""

import pandas as pd

_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
}
_LEVEL = 0.05


def leaderboard(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """The columns' names, and a row for each model that worked."""
    metrics = [name for name in table if name in _NAMES]
    rows = [
        [
            str(name),
            *(f"{row[m]:.3f} ({row[f'{m}_low']:.3f} to {row[f'{m}_high']:.3f})" for m in metrics),
            f"{row['p_value']:.3f}" if row["p_value"] >= 0.001 else "<0.001",
            f"{row['fit_seconds']:,.1f}",
            f"{row['rows_per_second']:,.0f}",
            f"{row['megabytes']:,.1f}",
        ]
        for name, row in table[table["error"] == ""].iterrows()
    ]
    return ["model", *map(_NAMES.__getitem__, metrics), "p", "fit, s", "rows a second", "MB"], rows


def verdict(table: pd.DataFrame, metric: str) -> str:
    """Name the best model, unless a quicker one may be as good."""
    worked = table[table["error"] == ""]
    best = worked[metric].idxmax()
    if len(worked) == 1:
        return f"{best} has nothing to be compared with."
    lead = f"{best} has the best {_NAMES[metric]}"
    rivals = worked[worked["p_value"] >= _LEVEL].drop(best, errors="ignore")
    if rivals.empty:
        return f"{lead}, by more than chance would explain."
    doubt = f"{lead}, but these rows cannot tell it from {', '.join(rivals.index)}."
    quickest = rivals["fit_seconds"].idxmin()
    ratio = worked["fit_seconds"][best] / rivals["fit_seconds"][quickest]
    return f"{doubt} {quickest} trains {ratio:.0f} times as fast." if ratio >= 2 else doubt
