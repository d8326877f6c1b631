"""Training on labels that a model gave: getting them, and setting aside those that look wrong."""

from dataclasses import dataclass
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

import sktext
from sktext.base.duplicates import same_text_keys
from sktext.base.inputs import check_texts, object_array, text_columns
from sktext.base.labels import find_classes
from sktext.base.params import is_count
from sktext.compose.nesting import keys_named, unwrap, walk
from sktext.datasets.corpus import Sheet
from sktext.datasets.tables import DOUBTED_COLUMN, SOURCE_COLUMN, ReadOptions
from sktext.datasets.writing import write_table
from sktext.evaluation.label_errors import find_label_errors
from sktext.evaluation.suggestions import suggest_rows
from sktext.system.messages import inform
from sktext.workflow.choice import read_classes
from sktext.workflow.data import source_name
from sktext.workflow.discovery import label_by_groups, read_groups

_USUAL_ROWS = 1_000
# A label is doubted if models that were trained on the others give it less than chance, and this.
_LEAST_LIKELY = 0.15
# With fewer labels, those models know too little. With more, the wrong ones cancel out.
_FEWEST_A_CLASS, _MOST_JUDGED, _MOST_UNLABELLED = 4, 5_000, 4_000


@dataclass(frozen=True)
class Teacher:
    """Fills in a sheet's missing labels: from edited `groups`, or by asking an `llm`."""

    name: str
    classes: Any
    groups: Any = None
    llm: Any = None
    n_rows: int = _USUAL_ROWS

    @property
    def descriptions(self) -> dict[str, str] | None:
        return self.classes if isinstance(self.classes, dict) else None

    def rename(self, labels: pd.Series) -> pd.Series:
        """A known class was a group too, and follows that group's new name."""
        known = [] if self.groups is None else self.groups.to_numpy()
        names = {old: name for name, old, _ in known if old}
        return labels.map(lambda label: names.get(label, label)).astype(object) if names else labels

    def check(self, estimator: Any, held: pd.DataFrame | None) -> None:
        """Find what mistakes can be found before any request is paid for."""
        for _, part in walk(estimator):
            if hasattr(part, "_check_params"):
                part._check_params()
        if held is not None and self.classes:
            _spell(self.rename(held["label"].explode()), list(self.classes))

    def fill(self, data: Any, encoder: Any, sheet: Sheet) -> Sheet:
        """Rows that have a label keep it. The others' are marked as a model's."""
        given = sheet.corpus["label"]
        if any(isinstance(label, list) for label in given):
            raise ValueError(
                f"{source_name(data)} has several labels a row, but {self.name} gives only one."
            )
        given, was_guess = self.rename(given), sheet.is_model_labelled()
        if self.llm is None:
            # The groups were found without any model's labels, and replace them.
            given = given.mask(was_guess, "")
            labels = label_by_groups(self.groups, data, sheet.corpus, given)
            # As unlabelled text, a dropped group would be drawn into the other classes.
            is_kept = ((given != "") | (labels != "")).to_numpy()
            if n_left := (~is_kept).sum():
                inform(f"Rows in no named group, or beyond the sheet's sample: {n_left:,}.")
        else:
            (given, labels), is_kept = self._ask(sheet, given, encoder), np.ones(len(given), bool)
        is_guess = was_guess | ((given == "") & (labels != ""))
        cells = sheet.cells.assign(**{SOURCE_COLUMN: np.where(is_guess, "model", "person")})
        corpus = sheet.corpus.assign(label=given.mask(given == "", labels))
        return sheet._replace(corpus=corpus, cells=cells).take(is_kept)

    def _ask(self, sheet: Sheet, given: pd.Series, encoder: Any) -> tuple[pd.Series, pd.Series]:
        """The rows' own labels, as the classes are spelt, and the language model's."""
        given, texts = given.copy(), text_columns(sheet.corpus)
        has_label = (given != "").to_numpy()
        names = list(self.classes or dict.fromkeys(given[has_label]))
        if len(names) < 2:
            raise ValueError("`llm=` needs the classes to choose from. Name them with `classes=`.")
        given[has_label] = _spell(given[has_label], names)
        # A test row's label would reach the model through the answers that it swayed.
        is_example = has_label & ~sheet.is_model_labelled() & ~sheet.is_test()
        teacher = self.llm.set_params(classes=self.classes or names)
        teacher.fit(texts[is_example], given[is_example])
        rows = suggest_rows(None, texts, self.n_rows, labelled=texts[has_label], encoder=encoder)
        labels = pd.Series("", given.index, dtype=object)
        labels.iloc[rows] = [label or "" for label in teacher.predict(texts.iloc[rows]).tolist()]
        if len({*given, *labels} - {""}) < 2:
            raise ValueError(
                f"{self.name} gave fewer than two classes, so there is nothing to learn. Describe "
                "the classes, label a few rows as examples, or ask another model."
            )
        if absent := [name for name in names if name not in {*given, *labels}]:
            inform(f"No text was given these classes, so the model will lack them: {absent}.")
        return given, labels


def _spell(labels: pd.Series, names: list[str]) -> np.ndarray:
    codes = find_classes(labels.to_numpy(), object_array(names))
    if strange := sorted(set(map(str, labels[codes < 0])))[:5]:
        raise ValueError(
            f"The labels {strange} are not among `classes=`. Add them there, or mend them."
        )
    return object_array(names)[codes]


def choose_teacher(
    classes: Any, llm: Any, llm_url: str | None, llm_rows: int | None, options: ReadOptions
) -> Teacher | None:
    """None if these options of `train_model` name no teacher."""
    groups = read_groups(classes, options.encoding)
    if llm is None:
        if llm_url is not None or llm_rows is not None:
            raise ValueError("`llm_url=` and `llm_rows=` go with `llm=`. Add the model's name.")
        return None if groups is None else Teacher("the sheet of groups", None, groups)
    if isinstance(llm, str):
        if llm_url is None:
            raise ValueError(
                "`llm=` needs `llm_url=`, the server that your texts may be sent to, such as "
                "http://localhost:8080/v1."
            )
        llm = sktext.LLMClassifier(model=llm, base_url=llm_url)
    else:
        llm = clone(llm).set_params(base_url=llm_url or llm.base_url)
    if not (llm_rows is None or is_count(llm_rows)):
        raise ValueError(f"`llm_rows=` must be a number of rows, at least 1; got {llm_rows!r}.")
    classes = llm.classes if classes is None else classes
    if groups is not None:
        classes = list(dict.fromkeys(groups["name"]))
    elif isinstance(classes, str | PathLike):
        classes = read_classes(str(classes), options.encoding)
    if classes is not None:
        is_dict = hasattr(classes, "keys")
        classes = {str(c): d for c, d in classes.items()} if is_dict else list(map(str, classes))
    return Teacher(llm.model, classes, groups, llm, llm_rows or _USUAL_ROWS)


def encoder_of(estimator: Any) -> Any:
    """The encoder that a model is to use, or None."""
    core = unwrap(estimator)
    return next((core.get_params()[key] for key in keys_named(core, "encoder")), None)


class Review(NamedTuple):
    """The rows to train on, the unlabelled texts, and every labelled row with any doubt of it."""

    corpus: pd.DataFrame
    unlabelled: Any
    counts: dict[str, int] | None
    sheet: Sheet
    is_doubted: np.ndarray

    def write(self, path: Path, label_separator: str | None) -> None:
        cells, corpus = self.sheet.cells, self.sheet.corpus
        read = {*chain(*cells.attrs.get("roles", {}).values()), *corpus}
        read |= {SOURCE_COLUMN, DOUBTED_COLUMN}
        table = cells.drop(columns=list(read), errors="ignore").join(corpus)
        table[SOURCE_COLUMN] = np.where(self.sheet.is_model_labelled(), "model", "person")
        table[DOUBTED_COLUMN] = np.where(self.is_doubted, "yes", "")
        write_table(path, list(table), table.to_numpy(object), label_separator)


def review_guesses(sheet: Sheet, more: Any, estimator: Any) -> Review:
    """Drop the model-labelled rows that a person's overrule, or that the others speak against."""
    is_doubted = np.zeros(len(sheet.corpus), bool)
    if (is_guess := sheet.is_model_labelled()).any():
        keys = same_text_keys(text_columns(sheet.corpus))
        sheet = sheet.take(~(is_guess & np.isin(keys, keys[~is_guess])))
        is_guess = sheet.is_model_labelled()
        is_doubted = (
            _find_doubtful(sheet, more, encoder_of(estimator)) if is_guess.any() else is_guess
        )
    if more is not None and is_doubted.any():
        more = pd.concat([more, sheet.corpus[is_doubted][list(more)]], ignore_index=True)
    kept = sheet.take(~is_doubted)
    kept.corpus.attrs["test_rows"] = tuple(np.flatnonzero(kept.is_test()).tolist())
    counts = {"rows": int((is_guess & ~is_doubted).sum()), "doubted": int(is_doubted.sum())}
    return Review(kept.corpus, more, counts if is_guess.any() else None, sheet, is_doubted)


def _find_doubtful(sheet: Sheet, more: Any, encoder: Any) -> np.ndarray:
    labels, is_doubted = sheet.corpus["label"], np.zeros(len(sheet.corpus), bool)
    judged = sheet.corpus.iloc[rows := np.flatnonzero(~sheet.is_test())]
    n_classes = 0 if isinstance(labels.iloc[0], list) else judged["label"].nunique()
    if n_classes < 2 or not _FEWEST_A_CLASS * n_classes <= len(rows) <= _MOST_JUDGED:
        return is_doubted
    inform("Checking each model-labelled row against the others ...")
    pool = [] if more is None else check_texts(text_columns(more)[:_MOST_UNLABELLED])
    judge = sktext.FewShotClassifier(encoder)
    found = find_label_errors(text_columns(judged), judged["label"], judge, unlabelled=pool)
    is_doubted[rows[found["row"][found["score"] > 1 - min(_LEAST_LIKELY, 1 / n_classes)]]] = True
    is_doubted &= sheet.is_model_labelled()
    # No class is lost.
    return is_doubted & ~pd.Series(is_doubted).groupby(labels).transform("all").to_numpy()
