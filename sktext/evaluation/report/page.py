"""One HTML file, which opens offline, about a comparison or a single model."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction import DictVectorizer

from sktext.base.abilities import Ability
from sktext.base.duplicates import group_duplicates
from sktext.base.inputs import check_table, check_texts, take_rows
from sktext.compose.nesting import find
from sktext.compose.scores import classes_of
from sktext.datasets.columns import is_id_name
from sktext.datasets.diagnosis import find_faults
from sktext.datasets.tables import cell_text
from sktext.evaluation.compare import Comparison, Details
from sktext.evaluation.explain import explain
from sktext.evaluation.report.wording import Wording, leaderboard, verdict
from sktext.evaluation.scores import (
    Outcomes,
    Overlap,
    evaluate,
    find_overlap,
    interval,
    majority_baseline,
    tabulate,
    tabulate_levels,
)
from sktext.evaluation.thresholds import Guarantee, Target, guarantee, number_evidence
from sktext.meta.wrapper import fill_missing_texts
from sktext.preprocessing.tokenizer import JiebaTokenizer
from sktext.recipes import display_name, list_models
from sktext.system.extras import require_extra
from sktext.system.files import check_output, write_atomically
from sktext.system.messages import escape_controls

# With fewer rows, a recall of 0.8 has a 95% interval wider than 0.6 to 0.9.
_FEWEST_ROWS_TO_JUDGE = 20
_LEAST_CONFUSED, _FEWEST_CONFUSED = 0.1, 5
_NAMED_CLASSES = 5
_MATRIX_CLASSES = 30
_LISTED_ROWS, _LISTED_LENGTH = 20, 400
_EXPLAINED_ROWS, _EXPLAINED_LENGTH = 3, 5_000

# For a class's keywords.
_MOST_ROWS, _MOST_CHARACTERS = 20_000, 2_000
_FEWEST_ROWS, _MOST_WORDS = 3, 8
# A word's z-score must pass this, so that a class of few rows isn't described by chance.
_LEAST_SCORE = 3.0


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
    overwrite: bool = False,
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
    overwrite : bool, default=False
        Whether it may replace a file that is no report.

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
    check_output(Path(path), [], "report", overwrite)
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
    name, rows, found = display_name(model), np.arange(len(X)), None
    if outcomes.probabilities is not None:
        groups = number_evidence(model, X, seen.rows)
        found = guarantee(outcomes, context.target, groups, context.level_separator)
    report = Report(context, {name: outcomes}, X, rows, seen, len(classes_of(model)), found)
    blend = next(iter(find(model, Ability.SCORES_ITSELF)), None)
    write_page(path, report.describe({name: model}, rows) | {"blend": blend})


def write_comparison_report(details: Details, path: Path, context: Context) -> None:
    from sktext.evaluation.report import charts

    table, rows, say = details.table, details.rows, context.say
    if not details.outcomes:
        raise ValueError("Every model failed, so there is nothing to report. See their errors.")
    best, outcomes = next(iter(details.outcomes.items()))
    X, seen = take_rows(details.X, rows), Overlap(np.zeros(len(rows), bool))
    report = Report(context, details.outcomes, X, rows, seen, len(outcomes.classes))
    page = report.describe(details.models, np.flatnonzero(np.isin(rows, details.folds[0].held)))
    if report.is_useful:
        options = context.reading_options + context.column_options + context.training_options
        command = f"sktext train DATA --model {best} --out MODEL{options}" * (best in list_models())
        page["steps"].insert(0, Step(say("next.train", name=best), command))
    worked = table[table["error"] == ""]
    page |= {
        "n_folds": len(details.folds),
        "verdict": verdict(table, details.metric, say),
        "leaderboard": leaderboard(table, say),
        "failures": table["error"].drop(worked.index).to_dict(),
        "time_chart": charts.to_svg(charts.score_against_time, say, worked, details.metric),
    }
    write_page(path, page)


def write_page(path: Path, page: dict[str, Any], template: str = "report.html.jinja") -> None:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("sktext.evaluation.report", ".")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    now = datetime.now().astimezone().strftime("%Y-%m-%d %H:%M UTC%z").removesuffix("+0000")
    html = environment.get_template(template).render(page, date=now).replace("\r\n", "\n")
    with write_atomically(path) as file:
        file.write(escape_controls(html, keep="\n\t").encode())


class Step(NamedTuple):
    advice: str
    command: str = ""


@dataclass(eq=False)
class Report:
    """What to say of some models' answers for X, which is these `rows` of the user's table.

    The best model comes first. It was trained on the rows that `seen` marks, and knows the first
    `n_known` classes. Folds give no `guarantee`, since the model that is used will be another.
    """

    context: Context
    outcomes: dict[str, Outcomes]
    X: Any
    rows: np.ndarray
    seen: Overlap
    n_known: int
    guarantee: Guarantee | None = None

    def __post_init__(self) -> None:
        self.name, self.best = next(iter(self.outcomes.items()))
        self._say, self._texts = self.context.say, check_texts(self.X)
        self._ids = self.rows + 1 if self.context.ids is None else self.context.ids.iloc[self.rows]
        self._groups, self._quoted = group_duplicates(self.X), set[int]()
        self._interval = interval(self.best, "accuracy", self._groups, np.random.default_rng(0))
        self._mistakes, self._confusion = confident_mistakes(self.best), confusion(self.best)
        self._suspects = likely_mislabelled(list(self.outcomes.values()))
        self.is_useful = self._interval[0] > majority_baseline(self.best)[1]

    def describe(self, models: dict[str, Any], explainable: np.ndarray) -> dict[str, Any]:
        """The template's variables. The best of `models` answered the `explainable` rows."""
        from sktext.evaluation.report import charts

        best, say, separator = self.best, self._say, self.context.level_separator
        column = str(getattr(self._ids, "name", None) or "row")
        keywords = class_keywords(self._texts, best.truth)
        return {
            **vars(self.context),
            **charts.draw_all(models, best, say),
            "name": self.name,
            "multilabel": best.multilabel,
            "scores": tabulate(best),
            "fewest_rows": _FEWEST_ROWS_TO_JUDGE,
            "baseline": majority_baseline(best)[1],
            "levels": tabulate_levels(best, separator) if separator else [],
            "summary": list(self.summary()),
            "is_flattered": self.seen.is_flattering,
            "steps": self.next_steps(),
            "faults": _list_faults(self._texts, best, say),
            "words": dict(zip(map(str, best.classes), keywords, strict=True)),
            "confusion": _confusion_table(self._confusion, best.classes),
            "id_column": say(f"rows.{column}") if column in ("row", "line", "record") else column,
            "suspects": self._quote(self._suspects, _LISTED_ROWS),
            "explanations": self._explain(models[self.name], explainable),
            "mistakes": self._quote(self._mistakes, _LISTED_ROWS),
            "n_mistakes": len(self._mistakes),
        }

    def summary(self) -> Iterator[str]:
        say, right, seen = self._say, self.best.right, self.seen.rows
        if self.seen.is_flattering:
            n_seen = self.seen.n_rows
            yield say("summary.flattered", name=self.name, accuracy=right.mean(), n=n_seen)
            if not seen.all():
                yield say("summary.rest", n=(~seen).sum(), accuracy=right[~seen].mean())
        else:
            low, high = self._interval
            yield say("summary.accuracy", name=self.name, accuracy=right.mean(), low=low, high=high)
        labels, accuracy = majority_baseline(self.best)
        yield say("summary.baseline", label=say.join(labels), accuracy=accuracy)
        if self.best.multilabel:
            yield say("summary.whole_set")

    def next_steps(self) -> list[Step]:
        """The most pressing first."""
        if self.seen.is_flattering:
            return [Step(self._say("next.retest"))]
        use = self._uses() if self.is_useful else [Step(self._say("next.no_better"))]
        return [*use, *self._improvements()]

    def _uses(self) -> Iterator[Step]:
        say, found = self._say, self.guarantee
        if found and found.point and found.point["answered"] < 1:
            words = [say("next.threshold", **found.point), found.describe(say)]
            words += [say("next.levels")] * bool(self.context.level_separator)
            command = f"sktext predict MODEL NEW --min-confidence {found.point['threshold']:.4f}"
            yield Step(say("page.space").join(words), command)
            return
        yield Step(say("next.watch", accuracy=self.best.right.mean()))
        if found and not found.point:
            yield Step(found.describe(say))
        elif not found and self.best.probabilities is not None:
            command = (
                f"sktext evaluate MODEL TEST --target-accuracy 0.95{self.context.reading_options}"
            )
            yield Step(say("next.find_threshold"), command)

    def _improvements(self) -> Iterator[Step]:
        say, classes = self._say, self.best.classes
        if len(unseen := classes[self.n_known :]):
            command = (
                f"sktext train DATA --like MODEL --out NEW_MODEL{self.context.reading_options}"
            )
            yield Step(say("next.unseen", labels=self._some(unseen)), command)
        if len(self._suspects):
            options = self.context.reading_options + self.context.column_options
            command = f"sktext audit DATA --out suspects.xlsx{options}"
            yield Step(say("next.suspects"), command)
        mixed = np.triu(self._confusion + self._confusion.T, 1)
        if len(classes) > 2 and mixed.max() >= max(_FEWEST_CONFUSED, _LEAST_CONFUSED * mixed.sum()):
            first, second = classes[list(np.unravel_index(mixed.argmax(), mixed.shape))]
            share = mixed.max() / mixed.sum()
            yield Step(say("next.confused", first=first, second=second, share=share))
        if len(small := classes[self.best.truth.sum(axis=0) < _FEWEST_ROWS_TO_JUDGE]):
            yield Step(say("next.small", labels=self._some(small)))

    def _some(self, classes: np.ndarray) -> str:
        listed, n_more = self._say.join(classes[:_NAMED_CLASSES]), len(classes) - _NAMED_CLASSES
        return self._say("next.more", labels=listed, n=n_more) if n_more > 0 else listed

    def _quote(self, rows: np.ndarray, n_rows: int) -> list[dict[str, Any]]:
        """The first of these rows that the report does not quote yet, even as a duplicate."""
        best, ids, quoted = self.best, list(self._ids), list[dict[str, Any]]()
        confidence = None if best.probabilities is None else best.confidence
        for row in rows.tolist():
            if len(quoted) < n_rows and self._groups[row] not in self._quoted:
                self._quoted.add(self._groups[row])
                text = self._texts[row]
                cells = {
                    "id": cell_text(ids[row]),
                    "text": text[:_LISTED_LENGTH] + "…" * (len(text) > _LISTED_LENGTH),
                    "label": self._say.join(best.classes[best.truth[row]]),
                    "prediction": self._say.join(best.classes[best.chosen[row]]),
                    "confidence": "" if confidence is None else confidence[row],
                }
                quoted.append({"position": row, **cells})
        return quoted

    def _explain(self, model: Any, rows: np.ndarray) -> list[dict[str, Any]]:
        """Some right answers and the most confident mistakes among these rows."""
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            return []
        lengths = np.array(list(map(len, self._texts)))[rows]
        rows = rows[(lengths > 0) & (lengths <= _EXPLAINED_LENGTH)]
        right = np.random.default_rng(0).permutation(rows[self.best.right[rows]])
        wrong = self._mistakes[np.isin(self._mistakes, rows)]
        quoted = self._quote(right, _EXPLAINED_ROWS) + self._quote(wrong, _EXPLAINED_ROWS)
        # scikit-learn's multi-label models know their classes only by number.
        names = dict(zip(classes_of(model).tolist(), self.best.classes, strict=False))
        X = take_rows(self.X, np.array([cells["position"] for cells in quoted], int))
        for cells, found in zip(quoted, explain(model, X), strict=True):
            label = names.get(found.label, found.label) if self.best.multilabel else found.label
            meaning = self._say.get(f"why.{found.method}", "")
            cells["html"] = replace(found, label=label)._repr_html_(meaning)
        return quoted


def _list_faults(texts: list[str], outcomes: Outcomes, say: Wording) -> list[str]:
    """Small classes are left out, since the table of classes marks them."""
    labels = [outcomes.classes[row].tolist() for row in outcomes.truth]
    found = find_faults(pd.DataFrame({"text": texts, "label": labels}, dtype=object))
    return [say.get(f"faults.{f.kind}", str(f), **f._asdict()) for f in found if f.kind != "small"]


def _confusion_table(counts: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """Of many classes, those that are most often confused."""
    errors = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:_MATRIX_CLASSES])
    return {
        "classes": classes[kept].tolist(),
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "totals": np.maximum(counts.sum(axis=1), 1)[kept].tolist(),
        "is_whole": len(kept) == len(counts),
    }


def confident_mistakes(outcomes: Outcomes) -> np.ndarray:
    """The rows that are wrong, the most confident first."""
    wrong = np.flatnonzero(~outcomes.right)
    if outcomes.probabilities is None:
        return wrong
    return wrong[np.argsort(-outcomes.confidence[wrong], kind="stable")]


def likely_mislabelled(outcomes: list[Outcomes]) -> np.ndarray:
    """The rows whose label is most in doubt, after confident learning (Northcutt et al. 2021).

    Every model gets such a row wrong, and on average they are surer of the other answer than they
    usually are where it is right.
    """
    entries = [each.probabilities for each in outcomes if each.probabilities is not None]
    if not entries:
        return np.zeros(0, int)
    mean, truth = np.mean(entries, axis=0), outcomes[0].truth
    is_suspect = _is_surer(mean, truth)
    if outcomes[0].multilabel:
        is_suspect |= _is_surer(1 - mean, ~truth)
    is_wrong = ~np.any([each.right for each in outcomes], axis=0)
    rows = np.flatnonzero(is_suspect & is_wrong)
    return rows[np.argsort(-abs(mean - truth)[rows].max(axis=1, initial=0), kind="stable")]


def confusion(outcomes: Outcomes) -> np.ndarray:
    """Counts by true and predicted class. A missed label counts against each wrong one."""
    truth, chosen = outcomes.truth, outcomes.chosen
    missed, invented = (truth & ~chosen).astype(float), (chosen & ~truth).astype(float)
    return (missed.T @ invented).astype(int) + np.diag((truth & chosen).sum(axis=0))


def _is_surer(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    usual = (probabilities * truth).sum(axis=0) / np.maximum(truth.sum(axis=0), 1)
    return (~truth & (probabilities >= np.maximum(usual, 0.5))).any(axis=1)


def class_keywords(texts: list[str], truth: np.ndarray) -> list[list[str]]:
    """For each column of the boolean `truth`, the words that most go with it, by chi-squared."""
    rows = np.random.default_rng(0).permutation(len(texts))[:_MOST_ROWS]
    tokenizer = JiebaTokenizer(stop_words="builtin", drop_punctuation=True, drop_digits=True)
    documents = tokenizer.fit_transform([texts[row][:_MOST_CHARACTERS] for row in rows])
    if not any(map(len, documents)):
        return [[] for _ in truth.T]
    vectorizer = DictVectorizer()
    present = vectorizer.fit_transform(dict.fromkeys(words, 1) for words in documents)
    overall, found = np.asarray(present.mean(axis=0))[0], []
    for members in truth[rows].T:
        counts = np.asarray(present[members].sum(axis=0))[0]
        variance = members.sum() * (1 - members.mean()) * overall * (1 - overall)
        scores = (counts - members.sum() * overall) / np.sqrt(variance + 1e-12)
        sure = np.flatnonzero((counts >= _FEWEST_ROWS) & (scores > _LEAST_SCORE))
        best = sure[np.argsort(-scores[sure], kind="stable")[:_MOST_WORDS]]
        found.append([vectorizer.feature_names_[column] for column in best])
    return found
