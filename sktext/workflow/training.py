"""From a table to a model that carries its record."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sktext.base.abilities import Ability, can
from sktext.base.duplicates import document_digests
from sktext.base.estimator import LabelledClassifier
from sktext.base.inputs import object_array
from sktext.base.labels import find_classes, label_key
from sktext.base.record import Fingerprint, fingerprint_of, make_record, read_record
from sktext.base.state import is_public
from sktext.compose.fitting import Rows, fit_clone
from sktext.compose.nesting import (
    keys_named,
    last_step,
    learns_from_unlabelled,
    members,
    unwrap,
    walk,
    wrappers,
)
from sktext.datasets.corpus import Sheet
from sktext.datasets.tables import ReadOptions
from sktext.datasets.writing import table_format
from sktext.evaluation.reference import record_words
from sktext.evaluation.triage import blank_rows
from sktext.meta.distillation import DistilledClassifier
from sktext.recipes import display_name, name_of
from sktext.system.clock import shared_interruption
from sktext.system.files import check_output, is_inside, named_files
from sktext.system.messages import inform, warn
from sktext.workflow import held_out
from sktext.workflow.choice import (
    add_wrappers,
    build_model,
    choose_model,
    read_descriptions,
    share_time,
    with_columns,
)
from sktext.workflow.data import (
    as_table,
    check_has_text,
    level_separator,
    read_rows,
    read_texts,
    read_training_data,
    read_unlabelled,
    recall_columns,
    source_name,
    training_labels,
    without_extra,
)
from sktext.workflow.models import model_input, open_model, save_model
from sktext.workflow.students import MIDDLE, keep_student, listing_students
from sktext.workflow.teaching import choose_teacher, encoder_of, review_guesses

_OTHER_MODELS = (
    "`model='auto'` does, and so do few-shot, encoder and the models with word vectors, such as "
    "textcnn"
)


@dataclass(frozen=True, eq=False)
class Trained:
    """What `train_model` returns. `seconds` are those of the fit alone."""

    model: Any
    name: str
    seconds: float

    @property
    def score(self) -> float | None:
        return (self.model.record_["held_out"] or {}).get("accuracy")


def train_model(
    data: Any,
    model: Any = "auto",
    *,
    out: str | PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    max_latency: float | None = None,
    encoder: Any = None,
    descriptions: Any = None,
    like: Any = None,
    classes: Any = None,
    llm: Any = None,
    llm_url: str | None = None,
    llm_rows: int | None = None,
    labels_out: str | PathLike[str] | None = None,
    validation: Any = None,
    unlabelled: Any = None,
    extra_column: str | Sequence[str] | None = None,
    unknown_label: str | int | None = None,
    known_recall: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    score: bool = True,
    overwrite: bool = False,
    verbose: int = 0,
    **reading: Any,
) -> Trained:
    """Train a model on a table, and score it on held-out rows, as ``sktext train`` does.

    Parameters
    ----------
    data : path, list of paths, or table
        As for `load_corpus`. Rows with no label serve as unlabelled text. Labels are strings, but
        for a column of integers or booleans in a table in memory.
    model : str or classifier, default="auto"
        "auto", one of `list_recipes`, or a classifier to clone.
    out : path, optional
        Where to save it. It is saved before it is scored too, so stopping then loses nothing.
    settings : dict, optional
        The model's parameters, such as ``{"clf__C": 0.5}``.
    time_limit, max_latency : float, optional
        Seconds, for "auto". Wrappers that fit it several times share the limit among those fits.
    encoder : str or path, optional
        For "auto", "few-shot", "encoder", and any recipe with word vectors. "none" uses none.
    descriptions : dict, a file like that of `classes`, or a model that has them, optional
        What the classes mean, for "auto", "few-shot" and "encoder".
    like : fitted model or its path, optional
        In place of `model`: take its settings and columns, and learn everything else anew.
    classes : list of names, dict from name to description, or a file of them, optional
        In place of `model`: train a `ZeroShotClassifier`. Any labels only score it. With
        ``label_separator``, it gives several labels a row. It may also be an edited sheet from
        `discover_classes`, whose groups then label the rows for `model`.
    llm, llm_url : str or LLMClassifier, and str, optional
        A language model, and the address of its server. It labels a chosen sample of the rows
        that have no label, with `classes` or the table's own, and `model` is trained on those.
        With `classes`, "auto" then has ``encoder="auto"`` unless you give another, as with groups.
    llm_rows : int, default=1000
    labels_out : path, optional
        A table for the labelled rows, with `doubted`, and `labelled_by`: "person" or "model".
        In any table with that column, a person's labels outrank a model's, which are checked
        against the other rows, and never scored on.
    validation : path or table, optional
        Labelled rows to stop early and calibrate on, and to score.
    unlabelled : path, table or list of texts, optional
    extra_column : str or list of str, optional
        Other columns to learn from, each as a name or as "name=kind".
    unknown_label, known_recall : optional
        As in `OpenSetClassifier`.
    checkpoint : path, optional
        A folder for a network's progress, so that the same call resumes a killed run.
    score : bool, default=True
    overwrite : bool, default=False
        Whether `out` may replace a file that is no model.
    verbose : int, default=0
        If not 0, show the classifier's progress.
    **reading
        Options of `load_corpus`, such as ``text_column``.

    Returns
    -------
    Trained
        Its `model` is fitted, and has a `record_` of its columns, recipe, rows and held-out
        results. Its `score` is the held-out accuracy, or None if there were too few rows. A new
        fit drops the record, except from another library's estimator: there, delete it yourself.

    See Also
    --------
    evaluate_model, predict_table : Read later tables as this one was read.

    Examples
    --------
    >>> import pandas as pd
    >>> from sktext import train_model
    >>> texts = [f"{word} {n}" for n in range(20) for word in ("很好吃", "太难吃")]
    >>> trained = train_model(pd.DataFrame({"评论": texts, "类别": ["good", "bad"] * 20}), "nb-svm")
    >>> trained.score, trained.model.predict(["好吃"]).tolist()
    (1.0, ['good'])
    """
    options = with_columns(ReadOptions(**reading), extra_column)
    inputs = [data, validation, as_table(unlabelled), options.class_names, like, descriptions]
    inputs += named_files(classes, *(settings or {}).values())
    check_output(out, inputs, "model", overwrite)
    if labels_out is not None:
        table_format(Path(labels_out))
        check_output(labels_out, [*inputs, out], "table", overwrite)
    descriptions = read_descriptions(descriptions, options.encoding)
    teacher = choose_teacher(classes, llm, llm_url, llm_rows, options)
    chosen = choose_model(model, like, None if teacher else classes, options)
    if labels_out is not None and can(chosen, Ability.ZERO_SHOT):
        raise ValueError(
            "With names alone, no row is labelled. Leave out `labels_out=`, and use predict."
        )
    if teacher and classes is not None and chosen == "auto":
        encoder, descriptions = encoder or "auto", descriptions or teacher.descriptions
    estimator = build_model(
        chosen, settings, encoder, descriptions, time_limit=time_limit, max_latency=max_latency
    )
    estimator = add_wrappers(estimator, options, extra_column, unknown_label, known_recall)
    name, options = display_name(chosen), recall_columns(None if like is None else chosen, options)
    passing = _checkpoint_settings(estimator, name, checkpoint, data)
    if verbose and not any(key.endswith("verbose") for key in settings or ()):
        passing |= _progress_setting(estimator)
    if can(estimator, Ability.ZERO_SHOT):
        corpus, scored, texts = _read_texts_only(estimator, data, validation, unlabelled, options)
        rows, source, fingerprint, guessed = Rows(texts), "labelled rows", None, None
    else:
        sheet, held, more = _read_labelled(
            estimator, name, data, validation, unlabelled, options, teacher, labels_out is not None
        )
        review = review_guesses(sheet, more, estimator)
        corpus, more, guessed = review.corpus, review.unlabelled, review.counts
        scored, source = held, "validation"
        if score and held is None and (not guessed or _has_test_rows(corpus)):
            (corpus, scored), source = held_out.set_aside(estimator, corpus), "set aside"
        # Of a model that reads a table by its columns' names, only the fitted one knows them.
        reader = chosen if like is not None and hasattr(chosen, "feature_names_in_") else estimator
        pair = None if held is None else Rows(model_input(reader, held), held["label"])
        rows = Rows(model_input(reader, corpus), training_labels(corpus), None, pair, more)
        fingerprint = Fingerprint.of(document_digests(corpus)).to_json()
    started = time.perf_counter()
    # Wrappers fit auto several times, and one Ctrl-C must end them all.
    with shared_interruption():
        fitted = _fit(estimator, rows, passing)
    seconds = time.perf_counter() - started
    fitted.record_ = make_record(
        recipe=name_of(chosen),
        columns=corpus.attrs["roles"],
        label_separator=options.label_separator,
        level_separator=level_separator(fitted.classes_, corpus, options),
        rows=len(rows.X),
        fingerprint=fingerprint,
        words=record_words(corpus),
        model_labelled=guessed and guessed | {"by": teacher and teacher.name},
    )
    if out is not None:
        save_model(fitted, out)
    if labels_out is not None:
        review.write(Path(labels_out), options.label_separator)
    if score and (scored is not None or not (guessed or can(estimator, Ability.ZERO_SHOT))):
        if out is not None:
            inform(f"Saved {out}. Scoring it ...")
        found = held_out.score(fitted, estimator, corpus, rows, scored, source, seconds)
        fitted.record_["held_out"] = found
        if out is not None and found:
            save_model(fitted, out)
    return Trained(fitted, name, seconds)


def distill_model(
    teacher: Any,
    texts: Any,
    student: Any = "fast",
    *,
    out: str | PathLike[str] | None = None,
    max_latency: float | None = None,
    labelled: Any = None,
    variations: int | None = None,
    words: int | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> DistilledClassifier:
    """Teach a quick model a fitted one's answers on a table, as ``sktext distill`` does.

    Parameters
    ----------
    teacher : fitted classifier, or its path
    texts : path, table or list of texts
        Any labels are ignored.
    student : str or classifier, default="fast"
        A recipe; or "middle", which is the lowest quarter of the layers of the teacher's encoder.
    max_latency : float, optional
        The most seconds for one text of median length, on this machine. As many of the teacher's
        layers as are that quick, up to half, are trained beside `student`, and the one that agrees
        most with the teacher is kept.
    labelled : path or table, optional
        Labelled rows to learn from too, such as the teacher's own.
    variations : int, optional
        How many more texts to make. By default as in `DistilledClassifier`: up to 20,000, or with
        `labelled` and one label a row, none.
    words : int, optional
        How many common words to ask a teacher with an encoder about. By default 12,000.
    settings, out, overwrite : optional
        As in `train_model`, for the student.
    **reading
        Options of `load_corpus`.

    Returns
    -------
    DistilledClassifier
        Its `record_` has the teacher's text columns, and knows the teacher's training rows.

    See Also
    --------
    export_model : Writes the student as ONNX.

    Examples
    --------
    >>> from sktext import distill_model, make_recipe
    >>> teacher = make_recipe("nb-svm").fit(["很好吃", "太难吃"], ["good", "bad"])
    >>> distill_model(teacher, ["好吃极了", "真难吃"]).predict(["真难吃"]).tolist()
    ['bad']
    """
    options = ReadOptions(**reading)
    check_output(out, [teacher, as_table(texts), labelled, options.class_names], "model", overwrite)
    learner = None if student == MIDDLE else build_model(student, settings)
    name = source_name(teacher, "The teacher")
    if not hasattr(teacher := open_model(teacher), "fit"):
        raise ValueError(f"{name} is an export. Give the file that it was exported from.")
    if not hasattr(teacher, "predict_proba"):
        raise ValueError(f"{name} gives no probabilities to learn from. Every recipe does.")
    check_has_text(corpus := read_texts(texts, options, teacher), texts)
    if (is_blank := blank_rows(corpus)).any():
        warn(f"Empty texts: {is_blank.sum():,}. They are left out.")
    rows, fingerprint = Rows(model_input(teacher, corpus[~is_blank])), fingerprint_of(teacher)
    if labelled is not None:
        known = read_rows(labelled, recall_columns(teacher, options)).corpus
        rows = Rows(model_input(teacher, known), known["label"], unlabelled=rows.X)
        digests = document_digests(known)
        fingerprint = fingerprint.including(digests) if fingerprint else Fingerprint.of(digests)
    n_variations = "auto" if variations is None else variations
    model = DistilledClassifier(
        FrozenEstimator(teacher), n_variations=n_variations, max_latency=max_latency, random_state=0
    )
    if words is not None:
        model.set_params(words=words)
    with listing_students(teacher, learner, rows.X, max_latency, settings) as students:
        model = fit_clone(model.set_params(student=students if students[1:] else students[0]), rows)
    student, record = keep_student(model, teacher, student), read_record(teacher)
    model.record_ = record | {
        "recipe": name_of(student),
        "columns": without_extra(record["columns"]),
        "rows": model.n_training_rows_,
        "held_out": None,
        "calibration": None,
        "words": record_words(corpus),
        "fingerprint": fingerprint and fingerprint.to_json(),
    }
    if out is not None:
        save_model(model, out)
    return model


def _read_labelled(
    estimator: Any,
    name: str,
    data: Any,
    validation: Any,
    unlabelled: Any,
    options: ReadOptions,
    teacher: Any,
    whole: bool,
) -> tuple[Sheet, Any, Any]:
    """Return the labelled rows, any validation rows, and any other texts that the model can use."""
    takes_more = learns_from_unlabelled(estimator)
    if unlabelled is not None and not takes_more:
        raise ValueError(
            f"The model {name} cannot learn from `unlabelled=` text. Leave it out, or choose "
            f"another: {_OTHER_MODELS}."
        )
    fill = None
    if teacher:
        data = as_table(data)
        fill = partial(teacher.fill, data, encoder_of(estimator))
    if teacher and teacher.llm:
        if isinstance(unlabelled, str | PathLike) and not Path(unlabelled).exists():
            raise FileNotFoundError(f"There is no file or folder {unlabelled}. Check the path.")
        teacher.check(
            estimator, None if validation is None else read_rows(validation, options).corpus
        )
    sheet, blanks = read_training_data(data, options, whole=whole, fill=fill)
    corpus = sheet.corpus
    is_foreign = not isinstance(last_step(estimator), LabelledClassifier)
    if is_foreign and isinstance(corpus["label"].iloc[0], list):
        raise ValueError(
            f"The model {name} cannot name several labels a row. End it with one of sktext's "
            "classifiers, such as LogisticClassifier, or choose a recipe."
        )
    for part in (part for part in wrappers(estimator) if can(part, Ability.OPEN_SET)):
        _check_unknown_label(part.unknown_label, corpus["label"])
    alike = replace(options, remembered=corpus.attrs["roles"])
    held = None if validation is None else read_rows(validation, alike).corpus
    if teacher and held is not None:
        held["label"] = teacher.rename(held["label"])
    if len(blanks) and not (takes_more or fill):
        warn(
            f"Rows with no label: {len(blanks):,}. They are left out, since the model {name} "
            f"cannot learn from them; {_OTHER_MODELS}."
        )
    if not takes_more or (unlabelled is None and not len(blanks)):
        return sheet, held, None
    more = read_unlabelled(unlabelled, alike, beside=blanks, without=corpus)
    inform(f"Texts with no label to learn from: {len(more):,}, beside {len(corpus):,} with one.")
    return sheet, held, more if len(more) else None


def _has_test_rows(corpus: pd.DataFrame) -> bool:
    return len(corpus.attrs.get("test_rows", ())) >= held_out.FEWEST_TEST_ROWS


def _read_texts_only(
    estimator: Any, data: Any, validation: Any, unlabelled: Any, options: ReadOptions
) -> tuple[Any, Any, Any]:
    """For a zero-shot model: the corpus, any labelled rows to score on, and all the texts."""
    classes = object_array(list(estimator.classes))
    inform(f"Classes: {', '.join(map(repr, classes))}.")
    corpus = read_rows(data, replace(options, labelled=False, partly_labelled=True)).corpus
    alike = replace(options, remembered=corpus.attrs["roles"])
    check_has_text(texts := read_unlabelled(unlabelled, alike, beside=corpus), data)
    if validation is not None:
        return corpus, read_rows(validation, alike).corpus, texts
    labelled = corpus[corpus["label"].map(bool)]
    names = object_array(list(pd.unique(labelled["label"].explode())))
    if not (len(labelled) and (find_classes(names, classes) >= 0).any()):
        return corpus, None, texts
    warn(f"{len(labelled):,} rows have a label. With `classes=`, it only scores them.")
    return corpus, labelled, texts


def _check_unknown_label(label: Any, labels: pd.Series) -> None:
    if isinstance(labels.iloc[0], list):
        raise ValueError(
            "`unknown_label=` is for one label a row. Leave it out: with several, a text that "
            "belongs to no class gets none."
        )
    twins = {name for name in labels if label_key(name) == label_key(label)}
    if twins and label not in twins:
        raise ValueError(
            f"The data spells {label!r} as {min(twins)!r}. Give that to `unknown_label=`."
        )


def _checkpoint_settings(estimator: Any, name: str, folder: Any, data: Any) -> dict[str, Any]:
    if folder is None:
        return {}
    if not (keys := keys_named(estimator, "checkpoint")):
        raise ValueError(
            f"`checkpoint=` is for networks, and the model {name} has none to resume. Leave it "
            "out, or choose a network, as with `model='textcnn'`."
        )
    if (folder := Path(folder)).is_file() or is_inside(folder, data):
        raise ValueError(f"`checkpoint=` takes a folder apart from the data; got {folder}.")
    return {key: str(folder / key if keys[1:] else folder) for key in keys}


def _progress_setting(estimator: Any) -> dict[str, Any]:
    """The classifier's `verbose`, if it is one of ours and is off."""
    classifier, params = last_step(unwrap(estimator)), estimator.get_params()
    owners = {"verbose": estimator} | {f"{key}__verbose": part for key, part in params.items()}
    keys = [key for key, part in owners.items() if part is classifier and params.get(key) == 0]
    return dict.fromkeys(keys, 1) if is_public(type(classifier)) else {}


def _fit(estimator: Any, rows: Rows, passing: dict[str, Any]) -> Any:
    """Fit a clone under settings that serve this fit alone, and are not saved."""
    passing = passing | share_time(estimator, rows.y, rows.validation is not None)
    params = estimator.get_params()
    fitted = fit_clone(clone(estimator).set_params(**passing), rows)
    _restore(fitted, {key: params[key] for key in passing})
    if isinstance(rows.y, pd.DataFrame):
        # The matrix only told of a class that marks no row. The table had lists.
        for part in (*wrappers(fitted), last_step(unwrap(fitted))):
            part.label_form_ = "lists"
    return fitted


def _restore(fitted: Any, usual: dict[str, Any]) -> None:
    """Wrappers and ensembles have fitted copies of their parts, which have the settings too."""
    fitted.set_params(**usual)
    if can(fitted, Ability.WRAPS):
        for member in members(fitted).values():
            _restore(member, {key.removeprefix("estimator__"): v for key, v in usual.items()})
        return
    for value in [value for key, value in usual.items() if key.endswith("checkpoint")][-1:]:
        for _, part in walk(fitted):
            part.set_params(**dict.fromkeys(keys_named(part, "checkpoint"), value))
