"""How many of a table's rows are of each class, in all or by a column or a period."""

from dataclasses import dataclass, replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sktext.base.inputs import as_pandas, object_array
from sktext.compose.scores import answer, classes_of, is_multilabel
from sktext.datasets.columns import column_key
from sktext.datasets.periods import PERIODS, is_day_first, name_period
from sktext.datasets.reading import DocumentReader
from sktext.datasets.tables import ReadOptions, cell_text
from sktext.datasets.writing import table_format, write_table
from sktext.evaluation.drift import share_reworded
from sktext.evaluation.quantification import (
    Answered,
    Shares,
    estimate_shares,
    find_changes,
    rectify,
)
from sktext.evaluation.reference import FEWEST_LABELS, Calibration, Reference
from sktext.evaluation.report.counts import sheet_of, write_counts_page
from sktext.evaluation.report.page import check_report_extra
from sktext.evaluation.report.wording import Wording
from sktext.evaluation.scores import Outcomes, evaluate
from sktext.evaluation.triage import empty_rows
from sktext.system.files import check_output
from sktext.system.messages import inform, warn
from sktext.workflow.data import as_table, file_name, recall_columns, source_name
from sktext.workflow.models import model_input, open_model
from sktext.workflow.prediction import CHUNK_ROWS, empty_documents, open_texts, read_chunks
from sktext.workflow.references import open_reference, read_beside
from sktext.workflow.shards import Cluster, Job
from sktext.workflow.tally import Group, Tally

# A group's sample has about this many probabilities, within these numbers of rows.
_SAMPLE_CELLS, _SAMPLE_ROWS = 100_000, (2_000, 20_000)
_MUCH_REWORDED = 0.1
# A sample whose mean confidence is off by so many standard errors was not drawn at random.
_UNLIKELY = 4
# The column for an array of groups, whose own name could be taken for the text's or the title's.
_ATTACHED = "sktext group"
_COLUMNS = ("label", "count", "low", "high", "share", "predicted", "change")


def count_classes(
    model: Any,
    X: Any,
    by: Any = None,
    *,
    sample: Any = None,
    reference: Any = None,
    confidence: float = 0.9,
    out: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    language: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> pd.DataFrame:
    """Count each class's rows, corrected for the model's mistakes, as ``sktext count`` does.

    Without a `sample`, the intervals hold if the classes' sizes have changed but their texts have
    not. They widen if the wording has changed, and cannot allow for a new class.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    X : path, table or list of texts
        Any labels are ignored, and rows with no text are left out.
    by : str or array of shape (n_rows,), optional
        A column to count by, or each row's group. After a column of dates, add ":day", ":week",
        ":month", ":quarter" or ":year". An array of `pandas.Period` counts as periods too.
    sample : path or table, optional
        Some rows of X, drawn at random and labelled. The intervals then hold under any drift, and
        new classes are counted. With `by`, a group needs 20 rows of its own for that.
    reference : path or table, optional
        Labelled rows that the model was not trained on, in place of those that its record sums up.
        A model that `train_model` did not score needs this or a `sample`.
    confidence : float, default=0.9
        How often an interval should hold the true count.
    out, report : path, optional
        A table to write, and an HTML page with charts.
    language : {"en", "zh"}, optional
        That of the page, and of the table's header.
    workers, scheduler, overwrite : optional
        As in `predict_file`. A killed job resumes if it has an `out` or a `report`.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    DataFrame
        A row for each group and `label`: its `count`, the interval from `low` to `high`, its
        `share` of the group, and how many rows were `predicted` to have it. Periods also have a
        `change`, "up" or "down" if the share differs from the last period's by more than chance.

    See Also
    --------
    check_drift : Tells whether the texts have changed, and draws rows for a `sample`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import count_classes, train_model
    >>> texts = [f"{word} {n}" for n in range(40) for word in ("很好吃", "太难吃")]
    >>> model = train_model(pd.DataFrame({"text": texts, "label": ["good", "bad"] * 40}), "nb-svm")
    >>> count_classes(model.model, ["好吃"] * 30 + ["难吃"] * 10)[["label", "count"]]
      label  count
    0   bad     10
    1  good     30
    """
    if not (isinstance(confidence, Real) and 0.5 <= float(confidence) < 1):
        raise ValueError(f"`confidence=` is from 0.5 to under 1, such as 0.9; got {confidence!r}.")
    options, cluster, say = (
        ReadOptions(**reading),
        Cluster(workers, scheduler),
        Wording(language or "en"),
    )
    data, values = as_table(X), None
    if not isinstance(by, str | None):
        data, values = _attach(data, by)
    inputs = [model, data, sample, as_table(reference), options.class_names]
    if out is not None:
        table_format(Path(out))
    if report is not None:
        check_report_extra()
    if out is not None and report is not None and Path(out).resolve() == Path(report).resolve():
        raise ValueError(f"`out=` and `report=` are both {out}. Give each a file of its own.")
    check_output(out, inputs, "table", overwrite)
    check_output(report, inputs, "report", overwrite)
    file, model = model, open_model(model)
    if not hasattr(model, "predict_proba"):
        raise ValueError("This model has no probabilities to count by. Every recipe has them.")
    options = replace(recall_columns(model, options), labelled=False)
    known = open_reference(model, reference, options)
    if known.calibration is None and sample is None:
        raise ValueError(
            "Nothing is known of this model's mistakes, since its record has no held-out answers. "
            "Give labelled rows that it was not trained on as `reference=`, or a labelled random "
            "`sample=` of the rows to count."
        )
    with open_texts(data, options) as reader:
        grouping = _Grouping.find(reader, by) if values is None else _Grouping.of(values)
        labelled = None if sample is None else _read_sample(model, sample, options, grouping)
        n_sampled = int(np.clip(_SAMPLE_CELLS // len(classes_of(model)), *_SAMPLE_ROWS))
        work = _CountShard(known.calibration and known.calibration.to_json(), n_sampled, grouping)
        tally = Tally(None, n_sampled) if cluster else work.tally(model, reader)
    job = Job(file, data, reader, options, work, out or report) if cluster else None
    for found in job.run(cluster) if job else ():
        tally.add_json(found)
    if tally.n_empty:
        warn(f"Empty texts: {tally.n_empty:,}. They are not counted.")
    if not (groups := dict(tally.groups(is_multilabel(model)))):
        raise ValueError(f"{reader.name} has no text to count. Check that it is the right file.")
    table = _tabulate(model, groups, known, labelled, grouping, float(confidence))
    if out is not None:
        write_table(Path(out), *sheet_of(table, say))
    if report is not None:
        write_counts_page(table, Path(report), say, file_name(data), file_name(file))
    if job:
        job.finish()
    if values is not None:
        own = dict(zip(map(_group_name, values), values, strict=True))
        table[table.columns[0]] = [own.get(name) for name in table.iloc[:, 0]]
    return table


def _attach(data: Any, by: Any) -> tuple[Any, pd.Index]:
    """Make an array of groups a column of the table. Return that, and their distinct values."""
    by, data = as_pandas(by), as_pandas(data)
    if not isinstance(data, pd.DataFrame) or np.ndim(by) != 1 or len(by) != len(data):
        raise ValueError("`by=` is a column's name, or for a table in memory a value for each row.")
    values = pd.Index(by)
    names = pd.Series(list(map(_group_name, values)), data.index, dtype=object)
    return data.assign(**{_ATTACHED: names}), values.unique()


def _group_name(value: Any) -> str:
    return "" if pd.isna(value) else cell_text(value)


@dataclass(frozen=True)
class _Grouping:
    column: str | None = None
    period: str | None = None
    day_first: bool | None = None
    is_in_time: bool = False

    @classmethod
    def of(cls, values: pd.Index) -> Self:
        return cls(str(values.name or "group"), is_in_time=isinstance(values, pd.PeriodIndex))

    @classmethod
    def find(cls, reader: DocumentReader, by: str | None) -> Self:
        if by is None:
            return cls()
        column, colon, period = by.rpartition(":")
        if not colon or column_key(by) in map(column_key, reader.table.columns):
            column, period = by, ""
        elif period.lower() not in PERIODS:
            raise ValueError(f"After a colon, `by=` takes {', '.join(PERIODS)}; got {period!r}.")
        position = reader.layout.position(column, range(len(reader.columns)))
        day_first = is_day_first(reader.table.peek(position)) if period else None
        name = reader.table.columns[position]
        return cls(name, period.lower() or None, day_first, bool(period))

    def position(self, columns: Any) -> int | None:
        keys, key = list(map(column_key, columns)), self.column and column_key(self.column)
        found = (keys.index(each) for each in (column_key(_ATTACHED), key) if each in keys)
        return next(found, None)

    def name(self, cell: Any) -> str:
        return name_period(cell, self.period, self.day_first) if self.period else cell_text(cell)


@dataclass(frozen=True)
class _CountShard:
    calibration: dict[str, Any] | None
    n_sampled: int
    grouping: _Grouping

    def tally(self, model: Any, reader: DocumentReader) -> Tally:
        calibration = Calibration.from_json(self.calibration) if self.calibration else None
        tally, name = Tally(calibration, self.n_sampled), self.grouping.name
        column = self.grouping.position(reader.table.columns)
        for documents, X in read_chunks(model, reader, CHUNK_ROWS):
            groups = None if column is None else [name(d.cells[column]) for d in documents]
            tally.add(
                documents, answer(model, X), empty_documents(model, reader, documents), groups
            )
        return tally

    def __call__(self, model: Any, reader: DocumentReader, _: Any) -> dict[str, Any]:
        return self.tally(model, reader).to_json()


def _read_sample(
    model: Any, sample: Any, options: ReadOptions, grouping: _Grouping
) -> tuple[Outcomes, np.ndarray]:
    """The model's answers for its labelled rows, and their groups, or None where it lacks them."""
    sheet = read_beside(sample, replace(options, labelled=True, partly_labelled=True), whole=True)
    has_label = sheet.corpus["label"].map(lambda label: label != "").to_numpy(bool)
    sheet = sheet.take(has_label & ~empty_rows(model, sheet.corpus))
    if len(corpus := sheet.corpus) < FEWEST_LABELS:
        raise ValueError(
            f"A sample needs {FEWEST_LABELS} labelled rows, and {source_name(sample, 'this one')} "
            f"has {len(corpus)}. Label more of them."
        )
    if not has_label[: has_label.sum()].all():
        warn(
            "Some rows of the sample have no label. If those were the hard ones, counts are biased."
        )
    outcomes = evaluate(model, model_input(model, corpus), corpus["label"], warns=False)
    if (outcomes.truth.sum(axis=1) != 1).any() and not outcomes.multilabel:
        raise ValueError("The model gives one label a row. Give each row of the sample one too.")
    if new := outcomes.classes[len(classes_of(model)) :].tolist():
        inform(f"The sample has labels that the model lacks, which count as new classes: {new}.")
    if (column := grouping.position(sheet.cells.columns)) is None:
        # "" is the one group of a whole table, but with `by` that of the empty cells.
        return outcomes, object_array([None if grouping.column else ""] * len(corpus))
    cells = sheet.cells.iloc[:, column].tolist()
    # A spreadsheet saves dates in its owner's order, whatever the counted file's was.
    if grouping.period and (day_first := is_day_first(cells)) is not None:
        grouping = replace(grouping, day_first=day_first)
    return outcomes, object_array(list(map(grouping.name, cells)))


def _estimate(
    groups: dict[str, Group], known: Reference, labelled: tuple[Outcomes, np.ndarray] | None
) -> tuple[dict[str, Shares], list[str]]:
    """Each group's shares, and the names of any cautions."""
    calibration, found, reworded, pooled = known.calibration, {}, 0, 0
    for name, (answers, _, texts) in groups.items():
        if calibration is None:
            found[name] = Shares.uncorrected(answers)
            continue
        share = share_reworded(texts, answers, known)
        found[name] = estimate_shares(answers, calibration, share)
        reworded += share > _MUCH_REWORDED
    if labelled is None:
        if reworded:
            where = f" in {reworded:,} of {len(groups):,} groups" * (len(groups) > 1)
            warn(
                f"The wording differs from the reference's{where}, so the intervals are wider, and "
                "may still miss. For ones that hold, label a random `sample=` of these rows."
            )
        return found, ["reworded"] * bool(reworded)
    outcomes, names = labelled
    n_known = len(next(iter(groups.values())).predicted)
    scores = np.asarray(outcomes.probabilities)[:, :n_known]
    scores = calibration.apply(scores, outcomes.multilabel) if calibration else scores
    _check_random(scores, [group.answers for group in groups.values()])
    # Each labelled row is answered as the rows of its own group are.
    for name in groups.keys() & set(names):
        scores[names == name] = found[name].adjust(scores[names == name], outcomes.multilabel)
    # One in no known group is answered as the whole table is, or a shift would be corrected twice.
    if calibration and (rows := np.array([name not in groups for name in names])).any():
        sizes = [group.answers.n_rows for group in groups.values()]
        rates = np.average([found[name].rates for name in groups], axis=0, weights=sizes)
        whole = next(iter(found.values())).moved_to(rates, calibration, outcomes.multilabel)
        scores[rows] = whole.adjust(scores[rows], outcomes.multilabel)
    for name, (answers, _, _) in groups.items():
        is_own = (rows := names == name).sum() >= FEWEST_LABELS or len(groups) == 1
        rows = rows if rows.sum() >= FEWEST_LABELS else np.ones(len(names), bool)
        found[name] = rectify(found[name], answers, scores[rows], outcomes.truth[rows], is_own)
        pooled += not is_own
    if pooled:
        warn(
            f"{pooled:,} of {len(groups):,} groups have under {FEWEST_LABELS} rows in the sample. "
            "Their intervals hold only if the model errs on them as on the whole sample."
        )
    return found, ["pooled"] * bool(pooled)


def _check_random(scores: np.ndarray, groups: list[Answered]) -> None:
    sizes = [answers.n_rows for answers in groups]
    if len(scores) > sum(sizes):
        raise ValueError(
            "The sample has more rows than there are to count, so it was not drawn from them. Give "
            "other labelled rows as `reference=`."
        )
    # Equal numbers from each group are a random sample of each, though not of the whole.
    means = [answers.probabilities.max(axis=1).mean() for answers in groups]
    own = scores.max(axis=1)
    margin = _UNLIKELY * max(own.std(), 0.05) * np.sqrt(1 / len(own) + 1 / _SAMPLE_ROWS[0])
    if not min(means) - margin <= own.mean() <= max(means) + margin:
        warn(
            "The model is more or less sure of the sample than of the other rows, so it seems not "
            "to be a random one, and the counts may be biased. sktext monitor draws random rows."
        )


def _tabulate(
    model: Any,
    groups: dict[str, Group],
    known: Reference,
    labelled: tuple[Outcomes, np.ndarray] | None,
    grouping: _Grouping,
    confidence: float,
) -> pd.DataFrame:
    labels, (found, cautions) = classes_of(model).tolist(), _estimate(groups, known, labelled)
    labels += [] if labelled is None else labelled[0].classes[len(labels) :].tolist()
    names, parts, last = sorted(groups, key=_natural_order), [], None
    n_tests = (len(set(names) - {""}) - 1) * (len(labels) if len(labels) > 2 else 1)
    for name in names:
        shares, (answers, predicted, _) = found[name], groups[name]
        counts = _whole_numbers(shares.shares * (n := answers.n_rows), answers.multilabel)
        low, high = (np.round(end * n).astype(int) for end in shares.interval(confidence))
        change = np.zeros(len(labels), int)
        if last and name and grouping.is_in_time:
            change = find_changes(found[last], shares, (groups[last].answers.n_rows, n), n_tests)
        cells = object_array(labels), counts, np.minimum(low, counts), np.maximum(high, counts)
        more = shares.shares.round(4), np.pad(predicted, (0, len(labels) - len(predicted)))
        marks = np.array(["", "up", "down"], object)[change]
        columns = zip(_COLUMNS, (*cells, *more, marks), strict=True)
        parts.append(pd.DataFrame({key: pd.Series(c, dtype=c.dtype) for key, c in columns}))
        last = name
    table = pd.concat(parts, ignore_index=True)
    if not grouping.is_in_time:
        del table["change"]
    if column := grouping.column:
        cells = pd.Series(np.repeat(object_array(names), len(labels)), dtype=object)
        table.insert(0, f"by_{column}" if column in _COLUMNS else column, cells)
    table.attrs = {
        "confidence": confidence,
        "cautions": cautions,
        "sample": 0 if labelled is None else len(labelled[1]),
        "rows": [groups[name].answers.n_rows for name in names],
    }
    return table


def _natural_order(name: str) -> tuple[bool, float, str]:
    """Numbers go by their value, and rows that are in no group come last."""
    number = pd.to_numeric(name.encode(errors="replace").decode(), errors="coerce")
    return not name, float(number) if number == number else np.inf, name


def _whole_numbers(counts: np.ndarray, multilabel: bool) -> np.ndarray:
    """With one label a row they keep their sum, by the method of largest remainders."""
    if multilabel:
        return np.round(counts).astype(int)
    whole = counts.astype(int)
    whole[np.argsort(whole - counts, kind="stable")[: round(counts.sum() - whole.sum())]] += 1
    return whole
