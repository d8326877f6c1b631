"""Scoring a model on a table, comparing models on one, and auditing its labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import group_duplicates
from sktext.base.inputs import object_array
from sktext.base.params import is_count
from sktext.base.record import fingerprint_of
from sktext.compose.nesting import keys_named, unwrap
from sktext.datasets.corpus import Sheet
from sktext.datasets.tables import ReadOptions, cell_text
from sktext.datasets.writing import table_format, write_table
from sktext.evaluation.compare import Comparison, compare
from sktext.evaluation.label_errors import find_label_errors
from sktext.evaluation.report import page
from sktext.evaluation.report.wording import Wording
from sktext.evaluation.scores import (
    Outcomes,
    contrast,
    evaluate,
    find_overlap,
    majority_baseline,
    spell_as,
    tabulate,
    tabulate_levels,
)
from sktext.evaluation.thresholds import (
    Target,
    guarantee,
    landmarks,
    number_evidence,
    trace_coverage,
    warn_if_memorised,
)
from sktext.recipes import DEFAULT_MODELS, name_models
from sktext.system.files import check_output, is_inside
from sktext.system.messages import spell_options, warn
from sktext.workflow.choice import add_wrappers, build_model, share_time, with_columns
from sktext.workflow.data import (
    file_name,
    level_separator,
    read_rows,
    read_training_data,
    recall_columns,
    unused_names,
)
from sktext.workflow.hints import column_options, spell_columns
from sktext.workflow.models import model_input, open_model

# So many suspects among so few rows say more about the model than about the labels.
_FEW_A_CLASS, _MANY_SUSPECTS = 20, 0.25
_CHANGE_COLUMNS = ("row", "change", "label", "old", "new", "text")
_MOVES = {-1: "broken", 0: "still wrong", 1: "fixed"}


def evaluate_model(
    model: Any,
    data: Any,
    *,
    against: Any = None,
    out: str | PathLike[str] | None = None,
    target_accuracy: float | None = None,
    confidence: float | None = None,
    report: str | PathLike[str] | None = None,
    language: str | None = None,
    id_column: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Score a model on a labelled table that it was not trained on, as ``sktext evaluate`` does.

    Parameters
    ----------
    model : fitted classifier, or the path of a saved model or an export
    data : path, list of paths, or table
    against : fitted classifier or its path, optional
        An earlier model to test this one against, on the rows that neither was trained on.
    out : path, optional
        A table to write of the rows that the two answer differently.
    target_accuracy, confidence : float, optional
        With either, find a threshold as `find_threshold` does.
    report : path, optional
        An HTML file to write, as `write_report` does.
    language : {"en", "zh"}, optional
    id_column : str, optional
        The column that names rows in the report.
    overwrite : bool, default=False
        Whether `out` may replace a file, and `report` one that is no report.
    **reading
        Options of `load_corpus`. By default the columns are those of the model's record.

    Returns
    -------
    dict
        What the command prints as JSON: `accuracy`, `macro_f1`, `classes`, `coverage` and more.
        `against` has the `difference` in accuracy with its `p_value`, the classes that got `worse`,
        and the rows that `changed`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import evaluate_model, make_recipe
    >>> model = make_recipe("nb-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> table = pd.DataFrame({"text": ["好吃", "难吃"], "label": ["good", "good"]})
    >>> evaluate_model(model, table)["accuracy"]
    0.5
    """
    asked = {"accuracy": target_accuracy, "confidence": confidence}
    given = {name: share for name, share in asked.items() if share is not None}
    (target := Target(**given)).check("`target_accuracy=`", "`confidence=`")
    options = ReadOptions(**reading)
    inputs = [model, against, data, options.class_names]
    _check_report(report, language, id_column if against is None else None, inputs, overwrite)
    if out is not None and against is None:
        raise ValueError("`out=` is for the rows that two models differ on. Add `against=`.")
    if out is not None:
        table_format(Path(out))
        check_output(out, inputs, "table", overwrite)
    file, model, old, plain = model, open_model(model), open_model(against), options
    options = recall_columns(model, options)
    sheet = read_rows(data, options, keep=[id_column])
    corpus, n_known = sheet.corpus, len(model.classes_)
    outcomes = evaluate(model, X := model_input(model, corpus), corpus["label"])
    scores, seen = tabulate(outcomes), find_overlap(model, corpus)
    scores["baseline"] = dict(zip(("labels", "accuracy"), majority_baseline(outcomes), strict=True))
    if fingerprint_of(model):
        rest = outcomes.take(~seen.rows)
        scores["trained_on"] = {
            "rows": seen.n_rows,
            "the_rest": len(rest.truth),
            "accuracy_on_the_rest": rest.score("accuracy") if len(rest.truth) else None,
        }
    unseen = sorted(outcomes.classes[n_known:])
    if unseen and all(map(str.isdigit, unseen)) and not outcomes.truth[:, :n_known].any():
        warn("No label is a class of the model. If they number them, give `class_names=`.")
    scores["unseen_labels"] = {label: scores["classes"][label]["support"] for label in unseen}
    if separator := level_separator(outcomes.classes, corpus, options):
        scores["levels"] = tabulate_levels(outcomes, separator)
    if outcomes.probabilities is not None:
        scores["coverage"] = landmarks(trace_coverage(outcomes))
    if given:
        warn_if_memorised(model, outcomes)
        found = guarantee(outcomes, target, number_evidence(model, X, seen.rows), separator)
        scores |= {"target": found.point, "rows_needed": found.rows_needed}
        scores["guarantee"] = found.describe()
    if old is not None:
        own = _old_input(old, data, plain, options, corpus)
        rows = ~seen.rows & ~find_overlap(old, own, "The earlier model").rows
        before = evaluate(old, model_input(old, own), corpus["label"], warns=False)
        scores["against"] = _compare_with(outcomes, before, rows, sheet, id_column)
        if out is not None:
            changed = scores["against"]["changed"]
            cells = (list(row.values()) for row in changed)
            write_table(Path(out), _CHANGE_COLUMNS, cells, options.label_separator)
    if report is not None:
        context = _report_context(language, id_column, sheet, data, options, model)
        context = replace(context, model_file=file_name(file), target=target)
        page.write_model_report(model, Path(report), X, outcomes, seen, context)
    return scores


def _old_input(
    old: Any, data: Any, given: ReadOptions, options: ReadOptions, corpus: pd.DataFrame
) -> pd.DataFrame:
    """The same rows, with the columns that the earlier model reads."""
    own = recall_columns(old, given).remembered
    roles = {role: own.get(role, []) for role in ("text", "title", "extra")}
    if not roles["text"] or all(corpus.attrs["roles"].get(r, []) == of for r, of in roles.items()):
        return corpus
    found = read_rows(data, replace(options, remembered=options.remembered | roles)).corpus
    if len(found) != len(corpus):
        raise ValueError("The two models read different rows, since some are bad. Mend those.")
    return found if roles["title"] else found.drop(columns="title", errors="ignore")


def _compare_with(
    new: Outcomes, old: Outcomes, is_unseen: np.ndarray, sheet: Sheet, id_column: str | None
) -> dict[str, Any]:
    if not len(rows := np.flatnonzero(is_unseen)):
        raise ValueError(
            "One of the models was trained on every row. Give rows that are new to both."
        )
    classes = object_array(list(dict.fromkeys([*new.classes, *spell_as(old.classes, new.classes)])))
    new, old = (outcomes.among(classes, every_row=True).take(rows) for outcomes in (new, old))
    sheet = sheet.take(rows)
    found, texts = contrast(new, old, group_duplicates(sheet.corpus)), sheet.corpus["text"].tolist()
    ids = page.find_ids(sheet.cells) if id_column is None else sheet.column(id_column)
    names = sheet.numbers().tolist() if ids is None else list(map(cell_text, ids))

    def spell(marks: np.ndarray) -> Any:
        labels = classes[marks].tolist()
        return labels if new.multilabel or len(labels) != 1 else labels[0]

    changed, moves = [], new.right.astype(int) - old.right
    for row in np.flatnonzero((new.chosen != old.chosen).any(axis=1)):
        labels = map(spell, (new.truth[row], old.chosen[row], new.chosen[row]))
        cells = names[row], _MOVES[moves[row]], *labels, texts[row]
        changed.append(dict(zip(_CHANGE_COLUMNS, cells, strict=True)))
    return found | {"changed": sorted(changed, key=lambda row: row["change"])}


def compare_models(
    data: Any,
    models: Any = DEFAULT_MODELS,
    *,
    cv: Any = 5,
    metric: str = "accuracy",
    group_column: str | None = None,
    time_limit: float | None = None,
    encoder: Any = None,
    extra_column: str | Sequence[str] | None = None,
    cache: str | PathLike[str] | None = None,
    report: str | PathLike[str] | None = None,
    language: str | None = None,
    id_column: str | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> Comparison:
    """Cross-validate the models that `train_model` would train, as ``sktext compare`` does.

    Parameters
    ----------
    data : path, list of paths, or table
    models, cv, metric, cache
        As in `compare`.
    group_column : str, optional
        Rows that share a value in this column stay in one fold.
    time_limit, encoder, extra_column : optional
        As in `train_model`, for the models that can use them. The limit is for each fold.
    report, language, id_column, overwrite : optional
        As in `evaluate_model`.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import compare_models
    >>> texts = [f"{word} {n}" for n in range(10) for word in ("好吃", "难吃")]
    >>> table = pd.DataFrame({"text": texts, "label": [1, 0] * 10})
    >>> compare_models(table, ["nb-svm"])["accuracy"].tolist()
    [1.0]
    """
    options = with_columns(ReadOptions(**reading), extra_column)
    named = name_models(models)
    takers = {
        "encoder": [
            name
            for name, model in named.items()
            if keys_named(model, "encoder") or keys_named(model, "embedder")
        ],
        "time_limit": [
            n for n, model in named.items() if can(unwrap(model), Ability.SCORES_ITSELF)
        ],
    }
    if time_limit is not None and not takers["time_limit"]:
        raise ValueError("`time_limit=` is for the model auto. Add it to `models=`.")
    if encoder is not None and not takers["encoder"]:
        raise ValueError("None of these models has a use for `encoder=`. Add encoder to `models=`.")
    given = {"encoder": encoder, "time_limit": time_limit}
    own = {name: {key: given[key] for key in given if name in takers[key]} for name in named}
    for name, model in named.items():
        named[name] = add_wrappers(build_model(model, **own[name]), options, extra_column)
    _check_report(report, language, id_column, [data, options.class_names], overwrite)
    if cache and is_inside(cache, data):
        raise ValueError(f"A cache in {cache} would change the input {data}. Choose another path.")
    sheet = _read_labelled_rows(data, options, keep=[group_column, id_column])
    X, y, groups = sheet.corpus.drop(columns="label"), sheet.corpus["label"], None
    if group_column is not None:
        # A row with an empty cell is a group of its own.
        groups = [name or row for row, name in enumerate(sheet.column(group_column))]
    for model in named.values():
        model.set_params(**share_time(model, y, share=_training_share(cv)))
    table = compare(X, y, named, cv=cv, groups=groups, metric=metric, cache=cache)
    if not table.details.outcomes:
        raise ValueError("Every model failed. The warnings say why.")
    if report is not None:
        best = next(iter(table.details.outcomes))
        context = _report_context(language, id_column, sheet, data, options, named[best])
        context = replace(context, training_options=spell_options(own[best]))
        page.write_comparison_report(table.details, Path(report), context)
    return table


def audit_labels(
    data: Any,
    model: Any = None,
    *,
    cv: int | None = None,
    settings: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    encoder: Any = None,
    extra_column: str | Sequence[str] | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """List a table's rows whose labels look wrong, as ``sktext audit`` does.

    Parameters
    ----------
    data : path, list of paths, or table
    model : str or classifier, optional
        None is the default of `find_label_errors`, or with `extra_column` the recipe `tfidf-svm`.
    cv : int, optional
        The number of folds, by default as in `find_label_errors`.
    settings, time_limit, encoder, extra_column : optional
        As in `train_model`. The limit is for each fold.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    DataFrame
        The most doubtful row first: the table's own columns, then `suggested`, `score`, the row's
        place in the file, and that of the copy that it `conflicts_with`. ``attrs["rows"]`` is the
        number of rows that were checked.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import audit_labels
    >>> texts = [f"{word} {n}" for n, word in enumerate(["很好吃", "太难吃"] * 20)]
    >>> table = pd.DataFrame({"text": texts, "label": ["good", "good"] + ["good", "bad"] * 19})
    >>> audit_labels(table)[["text", "suggested"]].to_numpy().tolist()
    [['太难吃 1', 'bad']]
    """
    if model is None and (settings or encoder or time_limit is not None):
        raise ValueError(
            "`settings=`, `encoder=` and `time_limit=` are for a model. Name it with `model=`."
        )
    if model is not None or extra_column:
        model = "tfidf-svm" if model is None else model
        model = build_model(model, settings, encoder, time_limit=time_limit)
        model = add_wrappers(model, ReadOptions(), extra_column)
    options = with_columns(ReadOptions(**reading), extra_column)
    sheet = _read_labelled_rows(data, options, whole=True)
    X, y = sheet.corpus.drop(columns="label"), sheet.corpus["label"]
    if model is not None:
        model.set_params(**share_time(model, y, share=_training_share(cv)))
    suspects = find_label_errors(X, y, model, cv=cv or "auto")
    is_few = y.explode().value_counts().median() < _FEW_A_CLASS
    if is_few and len(suspects) > _MANY_SUSPECTS * len(y):
        warn(
            "With so few rows of each class, the model is often wrong itself, and most of these "
            "labels may be right. Label more rows first, or try `model='encoder'`."
        )
    else:
        for pair in suspects.attrs["similar_classes"]:
            warn(
                f"The classes {str(pair['first'])!r} and {str(pair['second'])!r} look like one "
                f"(confusion {pair['confusion']:.2f} of 1). Merge them, or agree on the difference."
            )
    # A row goes by its number in the file, and so does the copy that it conflicts with.
    places, rows = sheet.numbers(), suspects["row"].to_numpy()
    numbers = pd.Series([*places.tolist(), None], dtype=object).to_numpy()
    copies = numbers[suspects["conflicts_with"].fillna(-1).to_numpy(int)]
    names = unused_names(["suggested", "score", str(places.name), "conflicts_with"], sheet.cells)
    added = suspects["suggested"], suspects["score"].round(4), numbers[rows], copies
    found = sheet.cells.iloc[rows].reset_index(drop=True)
    found = found.assign(**dict(zip(names, added, strict=True)))
    found.attrs = {"rows": len(y)}
    return found


def _read_labelled_rows(data: Any, options: ReadOptions, **kept: Any) -> Sheet:
    sheet, blanks = read_training_data(data, options, **kept)
    if len(blanks):
        warn(f"Rows with no label: {len(blanks):,}. They are left out.")
    return sheet


def _training_share(cv: Any) -> float:
    return 1 - 1 / (cv if is_count(cv, minimum=2) else 5)


def _check_report(
    path: Any, language: str | None, id_column: str | None, inputs: list[Any], overwrite: bool
) -> None:
    if path is not None:
        page.check_report_extra()
        Wording(language or "en")
        check_output(path, inputs, "report", overwrite)
    elif language or id_column:
        raise ValueError("`language=` and `id_column=` are for a report. Add `report=`.")


def _report_context(
    language: Any, id_column: Any, sheet: Sheet, data: Any, options: ReadOptions, model: Any
) -> page.Context:
    roles = sheet.corpus.attrs["roles"]
    ids = page.find_ids(sheet.cells) if id_column is None else sheet.column(id_column)
    # Its commands must read this file with no model to remember the columns.
    recalled = {r: of for r, of in roles.items() if options.remembered.get(r) and of != [r]}
    spelt = options.given() | column_options(recalled)
    spelt |= {"extra_column": None, "class_names": file_name(options.class_names)}
    return page.Context(
        Wording(language or "en"),
        source=file_name(data),
        ids=sheet.numbers() if ids is None else ids,
        level_separator=level_separator(sheet.corpus["label"], sheet.corpus, options),
        reading_options=spell_options(spelt),
        column_options=spell_options({"extra_column": spell_columns(model, roles)}),
    )
