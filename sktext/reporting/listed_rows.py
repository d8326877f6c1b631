"""The rows that a report quotes. None appears twice, even as a duplicate."""

from dataclasses import dataclass, field, replace
from html import escape
from typing import Any

import numpy as np

from sktext.compose.fit_params import take_rows
from sktext.reporting.answers import classes_of
from sktext.reporting.explain import explain
from sktext.reporting.mistakes import confident_mistakes
from sktext.reporting.wording import Wording
from sktext.selection.outcomes import Outcomes

_LISTED_ROWS = 20
_LISTED_LENGTH = 400
_EXPLAINED_ROWS = 3
_EXPLAINED_LENGTH = 5_000


@dataclass(eq=False)
class RowLister:
    """`groups` numbers the duplicates. Each call leaves out what earlier calls have shown."""

    outcomes: Outcomes
    texts: list[str]
    ids: list[str]
    groups: np.ndarray
    say: Wording
    _shown: set[int] = field(default_factory=set)

    def tabulate(self, rows: np.ndarray) -> list[dict[str, Any]]:
        confidence = None if self.outcomes.probabilities is None else self.outcomes.confidence
        return [
            self._describe(row) | {"confidence": "" if confidence is None else confidence[row]}
            for row in self._first_new(rows, _LISTED_ROWS)
        ]

    def explain(self, model: Any, X: Any, unseen_rows: np.ndarray) -> list[dict[str, Any]]:
        """Some right answers and the most confident mistakes, of those the model never saw."""
        if not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
            return []
        lengths = np.array(list(map(len, self.texts)))[unseen_rows]
        fitting = unseen_rows[(lengths > 0) & (lengths <= _EXPLAINED_LENGTH)]
        mistakes = confident_mistakes(self.outcomes)
        right = np.random.default_rng(0).permutation(fitting[self.outcomes.right[fitting]])
        rows = self._first_new(right, _EXPLAINED_ROWS)
        rows += self._first_new(mistakes[np.isin(mistakes, fitting)], _EXPLAINED_ROWS)
        # scikit-learn's multi-label models know their classes only by number.
        names = dict(zip(classes_of(model).tolist(), self.outcomes.classes, strict=False))
        names = names if self.outcomes.multilabel else {}
        found = explain(model, take_rows(X, np.array(rows, int)))
        return [
            self._describe(row)
            | {"html": self._html(replace(e, label=names.get(e.label, e.label)))}
            for row, e in zip(rows, found, strict=True)
        ]

    def _first_new(self, rows: np.ndarray, n_rows: int) -> list[int]:
        chosen: list[int] = []
        for row in rows.tolist():
            if len(chosen) == n_rows:
                break
            if self.groups[row] not in self._shown:
                self._shown.add(self.groups[row])
                chosen.append(row)
        return chosen

    def _describe(self, row: int) -> dict[str, Any]:
        text, classes = self.texts[row], self.outcomes.classes
        return {
            "id": self.ids[row],
            "text": text[:_LISTED_LENGTH] + "…" * (len(text) > _LISTED_LENGTH),
            "label": self.say.join(classes[self.outcomes.truth[row]]),
            "prediction": self.say.join(classes[self.outcomes.chosen[row]]),
        }

    def _html(self, explanation: Any) -> str:
        """Its heading ends with the method's meaning, in brackets."""
        heading, html = explanation.heading, explanation._repr_html_()
        answer, _, meaning = heading.removesuffix(")").rpartition(" (")
        meaning = self.say.get(f"why.{explanation.method}", meaning)
        return html.replace(f"<b>{escape(heading)}", f"<b>{escape(f'{answer} ({meaning})')}", 1)
