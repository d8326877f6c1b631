"""The best blend of models that a time limit allows."""

import os
import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import sktext
from sktext.base.classifier import LabelledClassifier, check_validation_pair
from sktext.base.inputs import check_documents, check_not_empty, check_sample_weight, has_titles
from sktext.base.params import check_choice, check_nested_params, check_numbers, draw_seed, refuse
from sktext.base.state import public
from sktext.base.transformer import tag_text_input
from sktext.compose.fit_params import warn_of_ignored_columns
from sktext.preprocessing.tokenizer import JiebaTokenizer, fit_tokenizer
from sktext.selection.blending import Blend, cross_blend, fit_blend, tune_offsets
from sktext.selection.clock import Clock
from sktext.selection.corpus import TokenizedCorpus
from sktext.selection.holdout import Holdout
from sktext.selection.members import Member, score_members
from sktext.selection.outcomes import METRICS, Outcomes
from sktext.selection.search import Candidate, Search
from sktext.validation.calibration import fit_scale, to_probabilities


@public
class AutoTextClassifier(LabelledClassifier, BaseEstimator):
    """Train as many models as time allows, and blend those that help.

    Linear models on several kinds of n-gram come first, then a pretrained encoder if one is
    allowed, then word vectors and networks. Their scores on held-out rows decide the weights,
    which also calibrate the blend. It takes texts, or a DataFrame with `text` and `title`.

    Parameters
    ----------
    time_limit : float, default=300
        Seconds for `fit`, which may end sooner. The cheapest model is always trained, with a
        warning if that alone takes too long.
    metric : {"accuracy", "balanced_accuracy", "macro_f1", "micro_f1"}, default="accuracy"
        What to aim for. Where that means favouring rare classes, their probabilities are raised,
        and so no longer calibrated.
    encoder : str, path or BertEmbedder, optional
        Allow a frozen pretrained encoder: a Hugging Face name, a folder, or "auto" for BERT-base
        in the corpus's language. It needs the extra ``bert``, and may be downloaded. It reads as
        much of each text as time allows. None uses no pretrained model.
    tokenizer : transformer, optional
        Cuts raw texts. None is a `JiebaTokenizer` that keeps spaces, and titles apart.
    device : str, default="auto"
        For the networks and the encoder: "cpu", "cuda", "cuda:1" or "mps".
    verbose : int, default=0
        If not 0, print a line on standard error for each model.
    random_state : int or RandomState, optional
        A seed repeats a fit that has time for everything. Otherwise the members depend on the
        machine's speed.

    Attributes
    ----------
    leaderboard_ : DataFrame
        The blend and then each candidate, with the `metric` on `held_out_rows`, its `weight`,
        its `fit_seconds`, and a `note` on any that was left out. For the blend's score, each half
        of those rows is blended with weights that were chosen on the other half.
    held_out_labels_ : tuple of two arrays
        The true and the predicted classes of those rows, as positions in `classes_`, or with
        several labels a row as boolean matrices.

    Examples
    --------
    >>> from sktext import AutoTextClassifier
    >>> texts = [f"{word} {n}" for n in range(20) for word in ("很好吃", "太难吃")]
    >>> model = AutoTextClassifier(time_limit=60).fit(texts, ["good", "bad"] * 20)
    >>> model.predict(["好吃"]).tolist()
    ['good']
    >>> float(model.leaderboard_.loc["blend", "accuracy"])
    1.0
    """

    def __init__(
        self,
        time_limit: float = 300,
        *,
        metric: str = "accuracy",
        encoder: Any = None,
        tokenizer: Any = None,
        device: Any = "auto",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.time_limit = time_limit
        self.metric = metric
        self.encoder = encoder
        self.tokenizer = tokenizer
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train and blend. With `X_val` and `y_val`, they are the only held-out rows."""
        check_numbers(self, "time_limit", positive=True)
        clock = Clock(self.time_limit)
        check_choice(self, "metric", METRICS)
        check_validation_pair(X_val, y_val)
        if self.device != "auto":
            from sktext.system.devices import resolve_device

            resolve_device(self.device)
        embedder, seed = self._make_embedder(), draw_seed(self.random_state)
        self.__dict__.pop("members_", None)
        warn_of_ignored_columns(self, X, y)
        X = X if has_titles(X) else check_documents(X)
        check_not_empty(len(X))
        codes, weights = self._learn_labels(y, len(X)), check_sample_weight(sample_weight, len(X))
        default = JiebaTokenizer(keep_spaces=True, titles="apart")
        self.tokenizer_ = fit_tokenizer(default if self.tokenizer is None else self.tokenizer, X)
        corpus, validation, validation_codes = TokenizedCorpus(X, self.tokenizer_), None, None
        if X_val is not None:
            validation = TokenizedCorpus(X_val, self.tokenizer_)
            check_not_empty(len(validation.words))
            validation_codes = self._codec.encode(y_val, len(validation.words))

        holdout = Holdout.make(X, codes, weights, validation_codes, np.random.default_rng(seed))
        search = Search(
            corpus, validation, holdout, self._codec, clock, self.device, seed, self.verbose
        )
        search.run(embedder)
        self._blend(search)
        if clock.left(1.1) < 0:
            warnings.warn(
                f"The fit took {clock.elapsed:.1f} s, past time_limit={self.time_limit:g}. The "
                f"cheapest model alone took {search.cheapest_seconds:.1f} s. Raise time_limit, or "
                "train on fewer rows.",
                stacklevel=2,
            )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability. With several labels a row, they don't sum to 1."""
        check_is_fitted(self, "members_")
        corpus = TokenizedCorpus(X if has_titles(X) else check_documents(X), self.tokenizer_)
        blend = Blend(np.array([member["weight"] for member in self.members_]), self.offsets_)
        scores = blend.apply(list(score_members(self.members_, corpus, self._codec)))
        return to_probabilities(scores, self._codec.multilabel)

    @property
    def leaderboard_(self) -> pd.DataFrame:
        check_is_fitted(self, "members_")
        return pd.DataFrame(self.standings_).set_index("model").astype({"held_out_rows": int})

    @property
    def named_estimators_(self) -> dict[str, Any]:
        """Each member's classifier, which reads features. Of a bagged network, the first."""
        return {member["name"]: member["models"][0] for member in self.members_}

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted model follows `device`, and an `encoder` that has moved."""
        check_nested_params(self, params)
        super().set_params(**params)
        shared = {"device": self.device}
        if isinstance(self.encoder, str | os.PathLike):
            shared["encoder"] = self.encoder
        for member in vars(self).get("members_", []):
            for part in member["steps"] + member["models"]:
                part.set_params(
                    **{k: v for k, v in shared.items() if k in params and hasattr(part, k)}
                )
        return self

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format == 1:
            for member in state.get("members_", []):
                member["analyzer"] = member.pop("view")

    def _make_embedder(self) -> Any:
        if self.encoder is None:
            return None
        # Vectors of length 1 are too short for the penalty of the model that reads them.
        shared: dict[str, Any] = {"normalize": False}
        if isinstance(self.encoder, str | os.PathLike):
            # Each text is encoded once, so a cache would only fill the disk.
            return sktext.BertEmbedder(self.encoder, device=self.device, cache_size=0, **shared)
        if not isinstance(self.encoder, sktext.BertEmbedder):
            raise refuse(self, "encoder", "None, 'auto', a name, a folder or a BertEmbedder")
        shared |= {} if self.device == "auto" else {"device": self.device}
        return clone(self.encoder).set_params(**shared)

    def _blend(self, search: Search) -> None:
        candidates, holdout = search.candidates, search.holdout
        weights, scales = np.eye(len(candidates))[0], np.ones(len(candidates))
        self.offsets_ = np.zeros(len(self.classes_))
        scores, blended = [np.zeros((0, 0))] * len(candidates), np.zeros((0, 0))
        if holdout.folds:
            codes, row_weights = holdout.held_codes, holdout.held_weights
            # Networks go on through the folds for the sake of their mean, not of their weight.
            scores = [np.concatenate(c.scores[: len(candidates[0].scores)]) for c in candidates]
            scales = np.array(
                [fit_scale(s, codes[: len(s)], row_weights[: len(s)], 1) for s in scores]
            )
            scores = [own * scale for own, scale in zip(scores, scales, strict=True)]
            weights, offsets = fit_blend(
                scores, codes, row_weights, lambda: search.clock.left(1) > 0
            )
            n = min(len(own) for own, weight in zip(scores, weights, strict=True) if weight)
            blended = sum((w * s[:n] for w, s in zip(weights, scores, strict=True) if w), offsets)
            tuned = tune_offsets(self.metric, blended, codes[:n], row_weights[:n])
            self.offsets_, blended = offsets + tuned, blended + tuned
            # Time only runs out on so many rows that the weights flatter them very little.
            if n > 1 and search.clock.left(1) > 0:
                whole = [own[:n] for own in scores if len(own) >= n]
                blended = cross_blend(self.metric, whole, codes[:n], row_weights[:n])
        truth = holdout.held_codes[: len(blended)]
        self.held_out_labels_ = truth, self._choose(blended) if len(blended) else truth

        def board_row(name: str, own: np.ndarray, *rest: Any) -> dict[str, Any]:
            row = {
                "model": name,
                self.metric: self._measure(own, holdout),
                "held_out_rows": len(own),
            }
            return row | dict(zip(("weight", "fit_seconds", "note"), rest, strict=True))

        tried = [
            board_row(c.name, own, float(w / weights.sum()), c.seconds, "" if w else "adds nothing")
            for c, own, w in zip(candidates, scores, weights, strict=True)
        ]
        self.standings_ = [
            board_row("blend", blended, 1.0, search.clock.elapsed, ""),
            *sorted(tried, key=lambda row: -row[self.metric]),
            *(board_row(name, blended[:0], 0.0, 0.0, why) for name, why in search.skipped.items()),
        ]
        kept = zip(candidates, (weights * scales).tolist(), strict=True)
        self.members_ = [_as_member(candidate, weight) for candidate, weight in kept if weight]

    def _measure(self, scores: np.ndarray, holdout: Holdout) -> float:
        if not (n := len(scores)):
            return float("nan")
        outcomes = Outcomes.from_codes(self.classes_, holdout.held_codes[:n], self._choose(scores))
        return outcomes.score(self.metric, holdout.held_weights[:n])

    def _choose(self, scores: np.ndarray) -> np.ndarray:
        return self._codec.choose(to_probabilities(scores, self._codec.multilabel))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "members_")

    def __sklearn_tags__(self) -> Tags:
        return tag_text_input(super().__sklearn_tags__())


def _as_member(candidate: Candidate, weight: float) -> Member:
    feature_set = candidate.feature_set
    source = {
        "analyzer": feature_set.analyzer,
        "limit": feature_set.limit,
        "steps": feature_set.steps,
    }
    return {"name": candidate.name, **source, "models": candidate.models, "weight": weight}
