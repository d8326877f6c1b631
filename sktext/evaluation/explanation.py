"""An explanation, and how it looks in a terminal and in a page."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from rich.text import Text

from sktext.base.state import SavedByName, public
from sktext.base.tokens import WeightedSpan
from sktext.system.messages import escape_controls

_MEANINGS = {
    "contributions": "exact contributions to the score",
    "attention": "attention: where the model looked, not what it concluded",
    "occlusion": "occlusion: what the answer loses without each span",
}
_FOR, _AGAINST, _LOOKED = (0, 150, 130), (220, 110, 30), (90, 120, 230)
# Spans under this share of the heaviest stay plain.
_FAINTEST = 0.05


class WeightedColumn(NamedTuple):
    """A cell of a table's row, as a text, and how far it moves a class's log-odds."""

    name: str
    value: str
    weight: float


@public
@dataclass(frozen=True, repr=False)
class Explanation(metaclass=SavedByName):
    """Which spans of a text drove a prediction. Notebooks and `rich.print` show it in colour.

    Attributes
    ----------
    text : str
        A title is followed by a line break and its body.
    label : str or int
        The class that is explained.
    probability : float or None
    method : {"contributions", "attention", "occlusion"}
    spans : tuple
        In order, and apart, each with ``text``, ``start``, ``end`` and ``weight``. A positive
        weight speaks for the label. Attention is never negative, and has no side.
    columns : tuple
        For a model with columns, each with ``name``, ``value`` and ``weight``, which is
        in log-odds. The weightiest comes first.

    See Also
    --------
    explain : Makes them.

    Examples
    --------
    >>> from sktext import explain, make_recipe
    >>> model = make_recipe("tfidf-svm").fit(["tasty soup", "awful soup"], ["good", "bad"])
    >>> span = explain(model, ["An AWFUL soup"])[0].top(1)[0]
    >>> span.text, span.start, span.end
    ('AWFUL', 3, 8)
    """

    text: str
    label: Any
    probability: float | None
    method: str
    spans: tuple[WeightedSpan, ...]
    columns: tuple[WeightedColumn, ...] = ()

    def top(self, n: int = 5) -> list[WeightedSpan]:
        """The spans that speak most for the label, the strongest first."""
        telling = [span for span in self.spans if span.weight > 0 and span.text.strip()]
        return sorted(telling, key=lambda span: -span.weight)[:n]

    @property
    def heading(self) -> str:
        share = "" if self.probability is None else f" {self.probability:.4f}"
        return escape_controls(f"{self.label}{share} ({_MEANINGS[self.method]})")

    def __repr__(self) -> str:
        parts = [f"{span.text[:40]!r} {span.weight:.3g}" for span in self.top()]
        parts += [f"{c.name!r}={c.value[:40]!r} {c.weight:.3g}" for c in self.columns[:5]]
        return f"<Explanation: {self.heading}: {', '.join(parts)}>"

    def __rich__(self) -> Text:
        shown = Text.assemble((self.heading, "bold"), "\n")
        for piece, colour, strength in self._pieces():
            tint = ",".join(str(round(255 - (255 - part) * strength)) for part in colour)
            shown.append(piece, f"#000000 on rgb({tint})" if strength else None)
        return shown

    def _repr_html_(self) -> str:
        marked = "".join(
            f'<span style="background:rgba{(*colour, round(strength, 2))}">{escape(piece)}</span>'
            if strength
            else escape(piece)
            for piece, colour, strength in self._pieces()
        )
        # The classes keep a notebook from reading "$" as mathematics.
        return (
            f'<div class="explanation tex2jax_ignore mathjax_ignore"><b>{escape(self.heading)}</b>'
            '<p style="white-space:pre-wrap;overflow-wrap:anywhere;max-height:16em;overflow:auto">'
            f"{marked}</p></div>"
        )

    def _pieces(self) -> Iterator[tuple[str, tuple[int, int, int], float]]:
        """The whole text, piece by piece, each with its colour and that colour's strength."""
        heaviest, position = max((abs(span.weight) for span in self.spans), default=0), 0
        for span in self.spans:
            if abs(span.weight) > _FAINTEST * heaviest:
                side = _FOR if span.weight > 0 else _AGAINST
                colour = _LOOKED if self.method == "attention" else side
                yield _shown(self.text[position : span.start]), colour, 0
                yield _shown(span.text), colour, 0.7 * abs(span.weight) / heaviest
                position = span.end
        yield _shown(self.text[position:]), _FOR, 0
        heaviest = max([1, *(abs(column.weight) for column in self.columns)])
        for name, value, weight in self.columns:
            cell = escape_controls(f"{name} = {value[:80] or '(empty)'}")
            strength = 0.7 * abs(weight) / heaviest * (abs(weight) > _FAINTEST * heaviest)
            yield "\n", _FOR, 0
            yield f"{cell} ({weight:+.2f})", _FOR if weight > 0 else _AGAINST, strength


class Explanations(list[Explanation]):
    """A list that a notebook shows as its items."""

    def _repr_html_(self) -> str:
        return "".join(explanation._repr_html_() for explanation in self)


def _shown(text: str) -> str:
    return escape_controls(text.replace("\r\n", "\n"), keep="\n\t")
