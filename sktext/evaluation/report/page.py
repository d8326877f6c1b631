"""One HTML file, which opens offline, about a comparison or a single model."""

from dataclasses import dataclass, field
from datetime import datetime
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_duplicates
from sktext.base.inputs import check_table, check_texts, take_rows
from sktext.compose.nesting import find, walk
from sktext.compose.scores import classes_of
from sktext.datasets.columns import is_id_name
from sktext.datasets.diagnosis import find_faults
from sktext.datasets.tables import cell_text
from sktext.evaluation.compare import Comparison, Details
from sktext.evaluation.outcomes import Outcomes
from sktext.evaluation.report.advice import FEWEST_ROWS_TO_JUDGE, Advice, Step
from sktext.evaluation.report.examples import (
    RowLister,
    class_keywords,
    confident_mistakes,
    confusion,
    likely_mislabelled,
)
from sktext.evaluation.report.wording import Wording, leaderboard, verdict
from sktext.evaluation.scores import (
    Overlap,
    calibration_bins,
    evaluate,
    find_overlap,
    majority_baseline,
    tabulate,
    tabulate_levels,
)
from sktext.evaluation.thresholds import Guarantee, Target, guarantee, number_evidence
from sktext.evaluation.triage import landmarks, trace_coverage
from sktext.meta.wrapper import fill_missing_texts
from sktext.recipes import display_name, list_models
from sktext.system.extras import require_extra
from sktext.system.files import check_output, write_atomically
from sktext.system.messages import escape_controls

_MATRIX_CLASSES = 30


@dataclass(frozen=True, eq=False)
class Context:
    """What a report says that its subject cannot tell it. `ids` is named after its column.

    The options end the commands that it advises, so that they read the data as it was read here.
    """

    say: Wording
    source: str | None = None
    ids: pd.Series | None = None
    model_file: str | None = None
    level_separator: str | None = None
    reading_options: str = ""
    column_options: str = ""
    training_options: str = ""
    target: Target = field(default_factory=Target)


def write_report(
    subject: Any,
    path: str | PathLike[str],
    X: Any = None,
    y: Any = None,
    *,
    source: str | PathLike[str] | None = None,
    ids: Any = None,
    level_separator: str | None = None,
    language: str = "en",
) -> None:
    """Write a report as one HTML file. It needs the extra ``report``.

    Parameters
    ----------
    subject : Comparison, or fitted classifier
        What `compare` returned, or a model to score on `X` and `y`.
    path : path
    X, y : optional
        For a model: texts and labels that it was not trained on.
    source : str or path, optional
        What to call the data, such as its file's name.
    ids : array or Series of shape (n_rows,), optional
        What to call each row. By default it is a DataFrame's column of ids, or else its number.
    level_separator : str, optional
        What parts the levels of a label such as "billing/refund", to score each level.
    language : {"en", "zh"}, default="en"

    See Also
    --------
    compare : Makes a comparison to report on.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sktext import compare, write_report
    >>> texts = [f"{word} {n}" for n in range(10) for word in ("好吃", "难吃")]
    >>> write_report(compare(texts, [1, 0] * 10, ["nb-svm"], verbose=0), "report.html")
    >>> "nb-svm" in Path("report.html").read_text(encoding="utf-8")
    True
    """
    check_report_extra()
    check_output(Path(path), [], "report", overwrite=True)
    is_comparison = isinstance(subject, Comparison) and X is None and y is None
    if not (is_comparison or (hasattr(subject, "predict") and X is not None and y is not None)):
        raise ValueError(
            "Give the table that compare returned, not a sorted or sliced copy, or else a model "
            "with X and y."
        )
    X = subject.details.X if is_comparison else check_table(fill_missing_texts(X))
    if ids is not None and (np.ndim(ids) != 1 or len(ids) != len(X)):
        raise ValueError(f"ids must hold one value for each of the {len(X)} rows.")
    ids = find_ids(X) if ids is None else pd.Series(ids)
    name = None if source is None else str(source)
    context = Context(Wording(language), name, ids, level_separator=level_separator)
    if is_comparison:
        write_comparison_report(subject.details, Path(path), context)
    else:
        seen = find_overlap(subject, X)
        write_model_report(subject, Path(path), X, evaluate(subject, X, y), seen, context)


def check_report_extra() -> None:
    for package in ("jinja2", "matplotlib"):
        require_extra(package, "report", "A report")


def find_ids(table: Any) -> pd.Series | None:
    """The first column that is named as ids are, and has another value in nearly every row."""
    for name, cells in table.items() if isinstance(table, pd.DataFrame) else ():
        if is_id_name(name) and len({*map(cell_text, cells)}) >= 0.95 * len(cells):
            return cells
    return None


def write_model_report(
    model: Any, path: Path, X: Any, outcomes: Outcomes, seen: Overlap, context: Context
) -> None:
    name, rows = display_name(model), np.arange(len(X))
    found, n_known = None, len(classes_of(model))
    if outcomes.probabilities is not None:
        groups = number_evidence(model, X, seen.rows)
        found = guarantee(outcomes, context.target, groups, context.level_separator)
    best = _Subject({name: model}, {name: outcomes}, X, rows, rows, seen, n_known, found)
    blends = find(model, Ability.SCORES_ITSELF)
    _write(path, _describe(best, context) | {"blend": next(iter(blends), None)}, context)


def write_comparison_report(details: Details, path: Path, context: Context) -> None:
    from sktext.evaluation.report import charts

    table, rows, say = details.table, details.rows, context.say
    worked = table[table["error"] == ""]
    if worked.empty:
        raise ValueError("Every model failed, so there is nothing to report. See their errors.")
    subject = _Subject(
        details.models,
        details.outcomes,
        take_rows(details.X, rows),
        rows,
        explainable=np.flatnonzero(np.isin(rows, details.folds[0].held)),
        seen=Overlap(np.zeros(len(rows), bool)),
        n_known=len(next(iter(details.outcomes.values())).classes),
    )
    page, best = _describe(subject, context), next(iter(details.outcomes))
    if page["is_useful"]:
        options = context.reading_options + context.column_options + context.training_options
        command = f"sktext train DATA --model {best} --out MODEL{options}" * (best in list_models())
        page["steps"].insert(0, Step(say("next.train", name=best), command))
    page |= {
        "n_folds": len(details.folds),
        "verdict": verdict(table, details.metric, say),
        "leaderboard": leaderboard(table, say),
        "failures": table["error"][table["error"] != ""].to_dict(),
        "time_chart": charts.to_svg(charts.score_against_time, say, worked, details.metric),
    }
    _write(path, page, context)


@dataclass(frozen=True, eq=False)
class _Subject:
    """Models, the best first, and their answers for X, which is these `rows` of the user's table.

    The best knows the first `n_known` classes, and gave the answers of the `explainable` rows.
    """

    models: dict[str, Any]
    outcomes: dict[str, Outcomes]
    X: Any
    rows: np.ndarray
    explainable: np.ndarray
    seen: Overlap
    n_known: int
    guarantee: Guarantee | None = None


def _describe(subject: _Subject, context: Context) -> dict[str, Any]:
    name, best = next(iter(subject.outcomes.items()))
    say, X, texts = context.say, subject.X, check_texts(subject.X)
    groups, mistakes = group_duplicates(X), confident_mistakes(best)
    suspects = likely_mislabelled(list(subject.outcomes.values()))
    separator = context.level_separator
    found = best, groups, subject.seen, subject.n_known, len(suspects) > 0, subject.guarantee
    options = context.reading_options, context.column_options
    advice = Advice(name, *found, say, *options, has_levels=bool(separator))
    ids = subject.rows + 1 if context.ids is None else context.ids.iloc[subject.rows]
    lister = RowLister(best, texts, list(map(cell_text, ids)), groups, say)
    column = str(getattr(ids, "name", None) or "row")
    levels = tabulate_levels(best, separator) if separator else []
    return _draw_charts(subject.models, best, say) | {
        "name": name,
        "multilabel": best.multilabel,
        "scores": tabulate(best),
        "baseline": majority_baseline(best)[1],
        "levels": levels,
        "summary": list(advice.summary()),
        "is_flattered": subject.seen.is_flattering,
        "is_useful": advice.is_useful,
        "steps": advice.next_steps(),
        "faults": _list_faults(texts, best, say),
        "words": dict(zip(map(str, best.classes), class_keywords(texts, best.truth), strict=True)),
        "confusion": _confusion_table(best),
        "id_column": say(f"rows.{column}") if column in ("row", "line", "record") else column,
        "suspects": lister.tabulate(suspects),
        "explanations": lister.explain(subject.models[name], X, subject.explainable),
        "mistakes": lister.tabulate(mistakes),
        "n_mistakes": len(mistakes),
    }


def _list_faults(texts: list[str], outcomes: Outcomes, say: Wording) -> list[str]:
    """Small classes are left out, since the table of classes marks them."""
    labels = [outcomes.classes[row].tolist() for row in outcomes.truth]
    found = find_faults(pd.DataFrame({"text": texts, "label": labels}, dtype=object))
    return [say.get(f"faults.{f.kind}", str(f), **f._asdict()) for f in found if f.kind != "small"]


def _draw_charts(models: dict[str, Any], best: Outcomes, say: Wording) -> dict[str, Any]:
    from sktext.evaluation.report import charts

    page: dict[str, Any] = {
        "training_charts": [
            charts.to_svg(charts.training, say, part_name, list(part.history_))
            for model_name, model in models.items()
            for part_name, part in walk(model, model_name)
            if can(part, Ability.NETWORK) and part.history_
        ]
    }
    if best.probabilities is not None:
        curve = trace_coverage(best)
        page["calibration_chart"] = charts.to_svg(charts.calibration, say, calibration_bins(best))
        page["coverage_chart"] = charts.to_svg(charts.coverage, say, curve)
        page["landmarks"] = landmarks(curve)
    return page


def _confusion_table(outcomes: Outcomes) -> dict[str, Any]:
    """Of many classes, those that are most often confused."""
    counts = confusion(outcomes)
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:_MATRIX_CLASSES])
    return {
        "classes": outcomes.classes[kept].tolist(),
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "totals": np.maximum(counts.sum(axis=1), 1)[kept].tolist(),
        "is_whole": len(kept) == len(counts),
    }


def _write(path: Path, page: dict[str, Any], context: Context) -> None:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = (
        files("sktext.evaluation.report").joinpath("report.html.jinja").read_text(encoding="utf-8")
    )
    now = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M UTC%z").removesuffix("+0000")
    page |= vars(context) | {"date": now, "fewest_rows": FEWEST_ROWS_TO_JUDGE}
    html = environment.from_string(template).render(page).replace("\r\n", "\n")
    with write_atomically(path) as file:
        file.write(escape_controls(html, keep="\n\t").encode())
