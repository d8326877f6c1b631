"""Sentences for the report and the terminal, in the reader's language."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd

from sktext.evaluation.scores import METRICS

LANGUAGES = ("en", "zh")
_LEVEL = 0.05


class Wording:
    """Called with a key of phrases.toml, such as "next.heading", and the values for its braces."""

    def __init__(self, language: str = "en") -> None:
        if language not in LANGUAGES:
            raise ValueError(f"The language must be {' or '.join(LANGUAGES)}; got {language!r}.")
        self._language = language

    def __call__(self, key: str, **values: Any) -> str:
        section, _, name = key.partition(".")
        return read_phrases()[section][name][self._language].format(**values)

    def get(self, key: str, default: str, **values: Any) -> str:
        """For words that come from elsewhere, and stay as they are unless there is a phrase."""
        section, _, name = key.partition(".")
        is_known = self._language in read_phrases()[section].get(name, {})
        return self(key, **values) if is_known else default

    def join(self, names: Iterable[object]) -> str:
        return self("page.comma").join(map(str, names)) or self("page.none")


ENGLISH = Wording()


@cache
def read_phrases() -> dict[str, dict[str, dict[str, str]]]:
    file = files("sktext.evaluation.report").joinpath("phrases.toml")
    return tomllib.loads(file.read_text("utf-8"))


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
