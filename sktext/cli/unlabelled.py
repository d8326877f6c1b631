"""The texts without labels that train learns from: a file of them, and a sheet's blank rows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sktext.cli.corpora import read_rows
from sktext.cli.estimators import core_of
from sktext.cli.terminal import note
from sktext.datasets.tables import ReadOptions

_OTHER_MODELS = (
    "--model encoder does, and so do auto and the models with word vectors, such as textcnn"
)


def check_unlabelled(estimator: Any, name: str, file: Path | None) -> None:
    if file is not None and not learns_from_unlabelled(estimator):
        raise ValueError(
            f"The model {name} cannot learn from --unlabelled text. Leave it out, or choose "
            f"another: {_OTHER_MODELS}."
        )


def gather_unlabelled(
    estimator: Any, name: str, corpus: Any, blanks: Any, file: Path | None, reading: ReadOptions
) -> Any:
    """Return the distinct texts that the corpus lacks, or None. `blanks` had no label."""
    if len(blanks) and not learns_from_unlabelled(estimator):
        note(
            f"warning: Rows with no label: {len(blanks):,}. They are left out, since the model "
            f"{name} cannot learn from them; {_OTHER_MODELS}."
        )
        return None
    parts = [blanks] if file is None else [blanks, read_unlabelled(file, reading)]
    texts = distinct_texts(parts, like=corpus, without=corpus)
    if len(blanks) or file is not None:
        note(f"Texts with no label to learn from: {len(texts):,}, beside {len(corpus):,} with one.")
    return texts if len(texts) else None


def read_unlabelled(file: Path, reading: ReadOptions) -> Any:
    """It needs only the texts, whatever other columns the training data has."""
    plain: dict[str, Any] = dict.fromkeys(["label_column", "level_column", "extra_column"])
    remembered = {role: of for role, of in reading.remembered.items() if role != "extra"}
    return read_rows(file, replace(reading, labelled=False, remembered=remembered, **plain)).corpus


def distinct_texts(parts: list[Any], like: Any, without: Any = ()) -> Any:
    """Join corpora, with titles if `like` has them, less empty texts and duplicates."""
    import pandas as pd

    from sktext.base.duplicates import document_digests

    columns = [column for column in ("text", "title") if column in like]
    texts = pd.concat([part.reindex(columns=columns, fill_value="") for part in parts])
    digests = pd.Index(document_digests(texts))
    is_new = ~digests.duplicated() & ~digests.isin(document_digests(without))
    return texts[is_new & (digests != 0)].reset_index(drop=True)


def vector_settings(estimator: Any, texts: Any) -> dict[str, Any]:
    """Steps that learn word vectors take such text as a parameter, cut as their own input is."""
    from sklearn.base import clone

    settings = {}
    for key, pipeline, position in _vector_steps(estimator):
        before = [step for _, step in pipeline.steps[:position] if step != "passthrough"]
        tokens = texts
        for step in before:
            tokens = clone(step).fit_transform(tokens)
        settings[key] = tokens
    return settings


def learns_from_unlabelled(estimator: Any) -> bool:
    from sklearn.utils.validation import has_fit_parameter

    from sktext.compose.nesting import last_step

    classifier = last_step(core_of(estimator))
    return has_fit_parameter(classifier, "unlabelled") or bool(_vector_steps(estimator))


def _vector_steps(estimator: Any) -> list[tuple[str, Any, int]]:
    """Each one's parameter, its pipeline and its place there. Published vectors learn nothing."""
    from sktext.auto.shared_steps import learns_vectors

    parts = {"": estimator} | {f"{key}__": part for key, part in estimator.get_params().items()}
    return [
        (f"{prefix}{name}__unlabelled", part, position)
        for prefix, part in parts.items()
        if hasattr(part, "named_steps")
        for position, (name, step) in enumerate(part.steps)
        if learns_vectors(step)
    ]
