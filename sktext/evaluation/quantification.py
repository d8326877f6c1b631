"""Each class's share of some rows, corrected for the mistakes of the model that answered them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, gammaln, ndtri, softmax

from sktext.evaluation.reference import Calibration

# How firmly the prior holds the shares to the reference's, in rows a class. The rows choose.
_STRENGTHS = np.array([1, 3, 10, 30, 100, 300, 1e3, 1e4, 1e5])
_MOST_STEPS, _TOLERANCE = 200, 1e-5
# New rows are never quite like labelled ones, so any number of those is worth no more than this.
_MOST_TRUST = 4_000
# The standard error of the correction, as a part of it.
_CORRECTION_ERROR = 0.1
# If every row has new wording, the reference is worth this many rows.
_REWORDED_TRUST = 40
_CHANGE_LEVEL = 0.05
# Among more classes, each one's error is taken alone, since the whole matrix takes cubic time.
_MOST_COUPLED = 300


class Shares(NamedTuple):
    """Each class's share of the rows at hand, and the `variance` of that estimate.

    `noise` is the part of it that other rows would not repeat. `rates` are the shares of the source
    that the rows were drawn from, and `weights` move a row's probabilities to those rates.
    """

    shares: np.ndarray
    variance: np.ndarray
    noise: np.ndarray
    rates: np.ndarray
    weights: np.ndarray

    @classmethod
    def uncorrected(cls, rows: "Answered") -> Self:
        noise = (rows.probabilities * (1 - rows.probabilities)).mean(axis=0) / rows.n_rows
        return cls(rows.mean, noise, noise, rows.mean, np.ones(len(noise)))

    def interval(self, confidence: float) -> tuple[np.ndarray, np.ndarray]:
        """That of a beta distribution, so a rare class's reaches further up than down."""
        shares = self.shares.clip(1e-9, 1 - 1e-9)
        size = np.maximum(shares * (1 - shares) / np.maximum(self.variance, 1e-12) - 1, 0.1)
        tail = (1 - confidence) / 2
        low, high = (betaincinv(shares * size, (1 - shares) * size, p) for p in (tail, 1 - tail))
        return np.minimum(low, self.shares), np.maximum(high, self.shares)

    def moved_to(self, rates: np.ndarray, calibration: Calibration, multilabel: bool) -> Self:
        """With the `weights` of other `rates`."""
        usual = calibration.shares.clip(1e-7, 1 - 1e-7)
        rest = (1 - rates) / (1 - usual) if multilabel else 1
        return self._replace(rates=rates, weights=rates / usual / rest)

    def adjust(self, probabilities: np.ndarray, multilabel: bool) -> np.ndarray:
        odds = probabilities * self.weights
        return odds / (odds + 1 - probabilities if multilabel else odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Answered:
    """The calibrated `probabilities` of a random sample of `n_rows`, whose own mean is `mean`."""

    probabilities: np.ndarray
    mean: np.ndarray
    n_rows: int
    multilabel: bool

    @classmethod
    def of(cls, probabilities: np.ndarray, multilabel: bool) -> Self:
        return cls(probabilities, probabilities.mean(axis=0), len(probabilities), multilabel)


def estimate_shares(rows: Answered, calibration: Calibration, reworded: float = 0.0) -> Shares:
    """Right if the classes' sizes have changed, and their texts have not.

    `reworded` is the share of rows that show otherwise, and lessens the trust in the reference.
    """
    trust = 1 / (1 / calibration.n_rows + 1 / _MOST_TRUST + reworded**2 / _REWORDED_TRUST)
    usual = calibration.shares.clip(1e-7, 1 - 1e-7)
    sizes = trust * calibration.sizes / calibration.n_rows
    if not rows.multilabel:
        return _estimate(rows, usual / usual.sum(), sizes)

    def with_rest(part: np.ndarray, whole: float = 1) -> np.ndarray:
        return np.stack([part, whole - part], axis=-1)

    found = []
    for label, column in enumerate(rows.probabilities.T):
        own = replace(rows, probabilities=with_rest(column), mean=with_rest(rows.mean[label]))
        pair = _estimate(own, with_rest(usual[label]), with_rest(sizes[label], trust))
        found.append([part[0] for part in pair._replace(weights=pair.weights / pair.weights[1])])
    return Shares(*np.array(found).T)


def _estimate(rows: Answered, usual: np.ndarray, sizes: np.ndarray) -> Shares:
    """The EM of Saerens et al. 2002, under Dirichlet priors that are averaged by their evidence.

    The reference's own sampling error acts as more noise in the rows, so they count as fewer.
    """
    ratios, n_sampled = np.maximum(rows.probabilities, 1e-12) / usual, len(rows.probabilities)
    n_effective = 1 / (1 / n_sampled + 1 / sizes.sum())
    priors = np.outer(usual, _STRENGTHS * len(usual))
    rates = np.outer(usual, np.ones(len(_STRENGTHS)))
    # What the rows outside the sample add, to first order.
    unsampled = rows.mean - rows.probabilities.mean(axis=0)
    for _ in range(_MOST_STEPS):
        shares = rates * (ratios.T @ (1 / (ratios @ rates))) / n_sampled
        rates, before = (n_effective * shares + priors) / (n_effective + priors.sum(axis=0)), rates
        if abs(rates - before).max() < _TOLERANCE:
            break
    fits = [_laplace(ratios, n_effective, *pair) for pair in zip(rates.T, priors.T, strict=True)]
    evidence, estimates, doubts = map(np.array, zip(*fits, strict=True))
    odds = softmax(evidence)
    shares, doubt, rates = odds @ estimates, odds @ doubts, rates @ odds
    noise = doubt / n_sampled + odds @ (estimates - shares) ** 2
    correction = shares - rows.probabilities.mean(axis=0)
    bias = doubt * (shares + 0.5 / sizes.sum()) / (sizes + 0.5)
    bias += (_CORRECTION_ERROR * correction) ** 2
    shares = np.maximum(shares + unsampled, 0)
    return Shares(shares / shares.sum(), noise + bias, noise, rates, rates / usual)


def _laplace(
    ratios: np.ndarray, n_rows: float, rates: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """A prior's log evidence, the shares under it, and their variance times the number of rows."""
    likelihoods = ratios @ rates
    posterior = ratios * rates / likelihoods[:, None]
    shares = posterior.mean(axis=0)
    evidence = n_rows * np.log(likelihoods).mean() + prior @ np.log(rates)
    evidence += gammaln(prior.sum()) - gammaln(prior).sum()
    # The information that labels would give, less the part that the texts leave `missing`.
    n_all, own = n_rows + prior.sum(), (shares - (posterior**2).mean(axis=0)).clip(0)
    if len(rates) > _MOST_COUPLED:
        curvature = np.maximum(n_all * rates - n_rows * own, prior)
        volume, spread = np.log(curvature).sum() - np.log(n_all), own**2 / curvature
    else:
        missing = np.diag(shares) - posterior.T @ posterior / len(ratios)
        # Keeping one of the outer products pins the one direction that a softmax ignores.
        curvature = n_all * np.diag(rates) - (n_all - 1) * np.outer(rates, rates) - n_rows * missing
        volume = np.linalg.slogdet(curvature)[1]
        spread = (missing * np.linalg.solve(curvature, missing)).sum(axis=0)
    return evidence - volume / 2, shares, own + n_rows * abs(spread)


def rectify(
    guess: Shares, rows: Answered, answers: np.ndarray, truth: np.ndarray, is_own: bool
) -> Shares:
    """Correct a guess by its errors on a labelled sample, whatever their cause.

    If the sample `is_own`, drawn at random from these rows, this is prediction-powered inference
    with power tuning (Angelopoulos et al. 2023). `truth` may end with classes that the model lacks.
    """
    overall = guess.adjust(rows.probabilities, rows.multilabel).mean(axis=0)
    overall += rows.mean - rows.probabilities.mean(axis=0)
    n_labelled, new = len(truth), (0, truth.shape[1] - len(overall))
    guess, overall = Shares(*(np.pad(part, new) for part in guess)), np.pad(overall, new)
    answers = np.pad(answers, [(0, 0), new])
    centred = answers - answers.mean(axis=0)
    power = np.clip((centred * truth).sum() / max((centred**2).sum(), 1e-9), 0, 1)
    errors = truth - (power := power if is_own else 1) * answers
    # The extra error keeps a class on which the sample happens to show none from seeming certain.
    variance = (errors.var(axis=0) + 0.5 / n_labelled) / (n_labelled - 1)
    if is_own:
        variance *= max(1 - n_labelled / rows.n_rows, 0)
    else:
        variance += guess.noise
    gap = errors.mean(axis=0) + power * overall - guess.shares
    # James and Stein: among many classes, gaps that are no larger than their noise are mostly that.
    n_free = len(gap) - (not rows.multilabel)
    noise_share = max(n_free - 2, 0) / n_free * variance.sum() / max(gap @ gap, 1e-18)
    doubted = min(noise_share, 1) * gap
    shares = (guess.shares + gap - doubted).clip(0, 1)
    shares = shares if rows.multilabel else shares / shares.sum()
    variance = variance + doubted**2
    return guess._replace(shares=shares, variance=variance, noise=variance)


def find_changes(before: Shares, after: Shares, sizes: tuple[int, int], n_tests: int) -> np.ndarray:
    """For each class 1 or -1 if its rate rose or fell by more than chance allows, or else 0.

    Of `n_tests` such answers, chance alone makes any one differ from 0 at most one time in twenty.
    """
    pooled = (sizes[0] * before.shares + sizes[1] * after.shares) / sum(sizes)
    step = 1 / sizes[0] + 1 / sizes[1]
    error = np.sqrt(pooled * (1 - pooled) * step + before.noise + after.noise)
    change = after.shares - before.shares
    is_real = abs(change) - step / 2 > ndtri(1 - _CHANGE_LEVEL / 2 / n_tests) * error
    return np.sign(change).astype(int) * is_real
