"""One HTML file, which opens offline, about a comparison or a single model."""

from dataclasses import replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sktext.base.inputs import check_table, check_texts
from sktext.compose.fit_params import take_rows
from sktext.compose.nesting import fitted_parts, last_step
from sktext.reporting.explain import explain
from sktext.reporting.leaderboard import leaderboard, verdict
from sktext.reporting.mistakes import confident_mistakes, confusion, likely_mislabelled
from sktext.reporting.scores import calibration_bins, classes_of, judge, tabulate
from sktext.reporting.unsure import landmarks, trace_coverage
from sktext.selection.catalogue import display_name
from sktext.selection.compare import Comparison, Details
from sktext.selection.outcomes import Outcomes
from sktext.system.escapes import escape_controls
from sktext.system.extras import require_extra
from sktext.system.files import check_output, write_atomically

_LISTED_ROWS = 20
_LISTED_LENGTH = 400
_MATRIX_CLASSES = 30
_EXPLAINED_ROWS = 3
_EXPLAINED_LENGTH = 5_000


def write_report(subject: Any, path: str | PathLike[str], X: Any = None, y: Any = None) -> None:
    """Write a report as one HTML file. It needs the extra ``report``.

    Parameters
    ----------
    subject : Comparison, or fitted classifier
        What `compare` returned, or a model to score on `X` and `y`.
    path : path
    X, y : optional
        For a model: texts and labels that it was not trained on.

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
    check_output(Path(path), [])
    if isinstance(subject, Comparison) and X is None and y is None:
        _write(Path(path), _comparison_page(subject.details))
    elif hasattr(subject, "predict") and X is not None and y is not None:
        X = check_table(X)
        write_model_report(subject, Path(path), X, judge(subject, X, y))
    else:
        raise ValueError(
            "Give the table that compare returned, not a sorted or sliced copy, or else a model "
            "with X and y."
        )


def check_report_extra() -> None:
    for package in ("jinja2", "matplotlib"):
        require_extra(package, "report", "A report")


def write_model_report(model: Any, path: Path, X: Any, outcomes: Outcomes) -> None:
    name = display_name(model)
    page = _describe_best({name: model}, {name: outcomes}, X, np.arange(len(X)))
    members = getattr(last_step(model), "standings_", [])
    _write(path, page | {"members": members, "metric": getattr(last_step(model), "metric", "")})


def _comparison_page(details: Details) -> dict[str, Any]:
    from sktext.reporting import charts

    table = details.table
    worked = table[table["error"] == ""]
    if worked.empty:
        raise ValueError("Every model failed, so there is nothing to report. See their errors.")
    rows = details.rows
    unseen = np.flatnonzero(np.isin(rows, details.folds[0].held))
    page = _describe_best(details.models, details.outcomes, take_rows(details.X, rows), unseen)
    # A splitter may hold out only some rows. They keep their numbers in the whole table.
    for listed in page["mistakes"] + page["suspects"]:
        listed["number"] = rows[listed["number"] - 1] + 1
    page["explanations"] = [(rows[n - 1] + 1, *rest) for n, *rest in page["explanations"]]
    return page | {
        "n_folds": len(details.folds),
        "verdict": verdict(table, details.metric),
        "leaderboard": leaderboard(table),
        "failures": table["error"][table["error"] != ""].to_dict(),
        "time_chart": charts.to_svg(charts.score_against_time, worked, details.metric),
    }


def _describe_best(
    models: dict[str, Any], outcomes: dict[str, Outcomes], X: Any, unseen_rows: np.ndarray
) -> dict[str, Any]:
    """The first model is the best. `models` were not trained on `unseen_rows`."""
    from sktext.reporting import charts

    name, texts = next(iter(outcomes)), check_texts(X)
    best, mistakes = outcomes[name], confident_mistakes(outcomes[name])
    suspects = likely_mislabelled(list(outcomes.values()))
    page = {
        "name": name,
        "multilabel": best.multilabel,
        "scores": tabulate(best),
        "confusion": _confusion_table(best),
        "mistakes": _list_rows(best, texts, mistakes),
        "n_mistakes": len(mistakes),
        "suspects": _list_rows(best, texts, suspects),
        "n_suspects": len(suspects),
        "explanations": _explain_some(models[name], best, X, unseen_rows),
        "training_charts": [
            charts.to_svg(charts.training, part_name, list(part.history_))
            for model_name, model in models.items()
            for part_name, part in fitted_parts(model, model_name)
            if getattr(part, "history_", None)
        ],
    }
    if best.probabilities is not None:
        curve = trace_coverage(best)
        page["calibration_chart"] = charts.to_svg(charts.calibration, calibration_bins(best))
        page["coverage_chart"] = charts.to_svg(charts.coverage, curve)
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


def _list_rows(outcomes: Outcomes, texts: list[str], rows: np.ndarray) -> list[dict[str, Any]]:
    confidence = None if outcomes.probabilities is None else outcomes.confidence
    return [
        {
            "number": row + 1,
            "text": texts[row][:_LISTED_LENGTH] + "…" * (len(texts[row]) > _LISTED_LENGTH),
            "label": _names(outcomes, outcomes.truth[row]),
            "prediction": _names(outcomes, outcomes.chosen[row]),
            "confidence": "" if confidence is None else f"{confidence[row]:.3f}",
        }
        for row in rows[:_LISTED_ROWS].tolist()
    ]


def _explain_some(
    model: Any, outcomes: Outcomes, X: Any, unseen_rows: np.ndarray
) -> list[tuple[int, str, str]]:
    """Some right answers, and the most confident mistakes: the row, its label, and the HTML."""
    if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        return []
    lengths = np.array(list(map(len, check_texts(X))))
    fitting = unseen_rows[(lengths[unseen_rows] > 0) & (lengths[unseen_rows] <= _EXPLAINED_LENGTH)]
    mistakes = confident_mistakes(outcomes)
    right = np.random.default_rng(0).permutation(fitting[outcomes.right[fitting]])
    rows = np.concatenate(
        [r[:_EXPLAINED_ROWS] for r in (right, mistakes[np.isin(mistakes, fitting)])]
    )
    # scikit-learn's multi-label models know their classes only by number.
    names = dict(zip(classes_of(model).tolist(), outcomes.classes, strict=False))
    names = names if outcomes.multilabel else {}
    found = [
        replace(e, label=names.get(e.label, e.label)) for e in explain(model, take_rows(X, rows))
    ]
    return [
        (row + 1, _names(outcomes, outcomes.truth[row]), explanation._repr_html_())
        for row, explanation in zip(rows.tolist(), found, strict=True)
    ]


def _names(outcomes: Outcomes, chosen: np.ndarray) -> str:
    return ", ".join(map(str, outcomes.classes[chosen])) or "(none)"


def _write(path: Path, page: dict[str, Any]) -> None:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = files("sktext.reporting").joinpath("report.html.jinja").read_text(encoding="utf-8")
    html = environment.from_string(template).render(page).replace("\r\n", "\n")
    with write_atomically(path) as file:
        file.write(escape_controls(html, keep="\n\t").encode())
