"""A linear head from class names, labelled rows and unlabelled texts, each weighed by the labels.

Each source of evidence is a linear head of its own, and scores the labelled rows without having
seen their labels. A softmax regression on those scores weighs the sources (stacking, Wolpert 1992).
With no labels its prior decides, so that a few labels can only move the answer a little.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import logit, ndtri, softmax
from sklearn.utils.extmath import randomized_svd, row_norms, safe_sparse_dot

from sktext.classifiers.heads import link_neighbours, sharpen, spread, unit_rows
from sktext.compose.calibration import shift_priors
from sktext.compose.regression import SoftmaxRegression, ridge

# The spread of the logits that the names' vectors give. The others multiply cosines.
_NAME_SPREAD, _NAME_NGRAM_SCALE, _CENTROID_SCALE, _CLUSTER_SCALE = 1.5, 4.0, 8.0, 6.0
# With this many labelled rows, they are trusted half as far as any number would be.
_HALF_TRUST = 50
_WEIGHT_PRIOR, _PRIOR_IN_BITS, _COEF_PRIOR, _N_STEPS = 2.0, 8.0, 0.02, 30
# Standard deviations under chance. Weak names often get three of four rows wrong by luck.
_MISLEADING = 1.5
_N_ROUNDS, _N_FOLDS, _N_COMPONENTS = 2, 3, 192
# How far to even out the classes' sizes without labels, and to follow the pool's with them.
_EVENING_OUT, _FOLLOWING = 0.3, 0.5
# The chance that a text which fits no name is seen to, and the largest share that is taken to.
_NO_FIT_CHANCE, _MOST_UNFIT = 0.3, 0.3
# With several labels a row, how many to expect until some rows say.
_USUAL_LABELS = 1.1
_MOST_ROWS_FOR_KERNEL = 2_000


@dataclass(eq=False)
class Pool:
    """Every text of a fit, in several views. Nothing here depends on a label.

    A view has a row of length 1 or 0 for each text. N-grams are sparse, and come last. `kinds` says
    what each view is, and `names` has its vectors of the classes' names, or None.
    """

    views: list[Any]
    kinds: list[str]
    names: list[Any] = field(default_factory=list)

    @cached_property
    def centres(self) -> list[np.ndarray]:
        return [np.asarray(view.mean(axis=0)).ravel() for view in self.views]

    @cached_property
    def components(self) -> np.ndarray:
        """Latent semantic analysis of the n-grams, so that they can find neighbours quickly."""
        size = min(_N_COMPONENTS, *self.views[-1].shape)
        return randomized_svd(self.views[-1], size, n_iter=2, random_state=0)[2].T

    @cached_property
    def joined(self) -> np.ndarray:
        """All the views side by side, dense and centred."""
        parts = [*self.views[:-1], self.views[-1] @ self.components]
        return np.hstack([part - part.mean(axis=0) for part in parts]) / len(parts) ** 0.5

    @cached_property
    def graph(self) -> sparse.csr_array:
        return link_neighbours(unit_rows(self.joined))


class Labels(NamedTuple):
    """Different rows of the pool, a column of targets for each class, and weights of about 1."""

    rows: np.ndarray
    targets: np.ndarray
    weights: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return self.targets * self.weights[:, None]

    @property
    def trust(self) -> float:
        return len(self.rows) / (len(self.rows) + _HALF_TRUST)

    def take(self, chosen: np.ndarray) -> "Labels":
        return Labels(*(part[chosen] for part in self))


class Source(NamedTuple):
    """Coefficients by view, biases, the labelled rows' held-out logits, and its usual weight."""

    coefs: dict[int, np.ndarray]
    bias: np.ndarray
    held: np.ndarray
    prior: float


class Fitted(NamedTuple):
    """Coefficients for each view, biases, each source's weight, and the held-out logits."""

    coefs: list[np.ndarray]
    bias: np.ndarray
    weights: dict[str, float]
    held: np.ndarray


def fit_head(
    pool: Pool, labels: Labels, is_unlabelled: np.ndarray, is_other: np.ndarray, multilabel: bool
) -> Fitted:
    """`is_other` marks any class that takes the texts which fit no name."""
    sources, n_classes = _read_names(pool, labels, is_other), len(is_other)
    named = sum(
        (source.prior * _logits(pool, source.coefs, source.bias) for source in sources.values()),
        np.zeros((len(is_unlabelled), n_classes), np.float32),
    )
    if _mislead(named, labels):
        sources, named = {}, 0 * named
    prior = (labels.trust if sources else 1) / len(pool.views)
    for number, kind in enumerate(pool.kinds if len(labels.rows) else ()):
        sources[f"labels, by {kind}"] = _centroids(pool, number, labels, prior)
    if is_unlabelled.sum() > n_classes:
        sources["unlabelled texts"] = found = _clusters(pool, named, labels, is_other)
        named = named + _logits(pool, found.coefs, found.bias)
    sources |= _priors(named, labels, is_other, multilabel)

    weights = _weigh(list(sources.values()), labels, multilabel)
    coefs = [np.zeros((view.shape[1], n_classes), np.float32) for view in pool.views]
    bias, held = np.zeros(n_classes), np.zeros(labels.targets.shape)
    for weight, source in zip(weights.tolist(), sources.values(), strict=True):
        bias, held = bias + weight * source.bias, held + weight * source.held
        for number, coef in source.coefs.items():
            coefs[number] += weight * coef
    if len(labels.rows):
        for coef, more in zip(coefs, _fit_residuals(pool, labels, held, multilabel), strict=True):
            coef += more
        if not multilabel and is_unlabelled.any():
            logits = _logits(pool, dict(enumerate(coefs)), bias)[is_unlabelled]
            bias += labels.trust * shift_priors(logits, labels.shares.sum(axis=0), _FOLLOWING)
    return Fitted(coefs, bias, dict(zip(sources, weights.tolist(), strict=True)), held)


def _logits(pool: Pool, coefs: dict[int, np.ndarray], bias: np.ndarray) -> np.ndarray:
    return sum((pool.views[n] @ coef for n, coef in coefs.items()), bias.astype(np.float32))


def _centred(pool: Pool, coefs: dict[int, np.ndarray]) -> np.ndarray:
    """The biases under which each class's logits have a mean of 0."""
    return -np.sum([pool.centres[n] @ coef for n, coef in coefs.items()], axis=0)


def _read_names(pool: Pool, labels: Labels, is_other: np.ndarray) -> dict[str, Source]:
    """Some names are near to every text, so only a text's difference from the usual counts."""
    numbers = [n for n, names in enumerate(pool.names) if names is not None]
    sources = {}
    for number in numbers:
        view, coef = pool.views[number], pool.names[number].T
        logits = view @ coef - pool.centres[number] @ coef
        scale, prior = _NAME_NGRAM_SCALE, 1.0
        if not sparse.issparse(view):
            contrasts = logits[:, ~is_other] - logits[:, ~is_other].mean(axis=1, keepdims=True)
            scale = _NAME_SPREAD / max(contrasts.std() or logits.std(), 1e-3)
            prior = 1 / sum(not sparse.issparse(pool.views[n]) for n in numbers)
        coefs = {number: scale * coef}
        held = scale * logits[labels.rows]
        sources[f"names, by {pool.kinds[number]}"] = Source(
            coefs, _centred(pool, coefs), held, prior
        )
    return sources


def _mislead(named: np.ndarray, labels: Labels) -> bool:
    """Whether the names do clearly worse than chance, which the prior would hide in a few rows."""
    hits = labels.targets[np.arange(len(labels.rows)), named[labels.rows].argmax(axis=1)]
    chances = labels.targets.mean(axis=1)
    deviation = np.sqrt(labels.weights**2 @ (chances * (1 - chances)))
    return bool(labels.weights @ (hits - chances) < -_MISLEADING * deviation)


def _centroids(pool: Pool, number: int, labels: Labels, prior: float) -> Source:
    """The cosine to each class's centre. A labelled row is scored by the others of its class."""
    rows, centre, shares = pool.views[number][labels.rows], pool.centres[number], labels.shares
    sizes = shares.sum(axis=0)
    sums = rows.T @ shares - np.outer(centre, sizes)
    scales = _CENTROID_SCALE / np.maximum(np.linalg.norm(sums, axis=0), 1e-3)
    own = row_norms(rows, squared=True) - 2 * (rows @ centre) + centre @ centre
    others = rows @ sums - centre @ sums - shares * own[:, None]
    # As if the class had all its rows, or a row's own class would always be at a disadvantage.
    held = others * scales * sizes / np.maximum(sizes - shares, 1e-3 * sizes + 1e-9)
    coefs = {number: sums * scales}
    return Source(coefs, _centred(pool, coefs), held, prior)


def _clusters(pool: Pool, named: np.ndarray, labels: Labels, is_other: np.ndarray) -> Source:
    """The cosine to the centre of the texts that gather around each class's name and rows."""
    joined, held = pool.joined, np.zeros(labels.targets.shape)

    def find_centres(known: Labels) -> np.ndarray:
        scale = _CENTROID_SCALE * (labels.trust if named.any() else 1)
        start = named + scale * joined @ unit_rows(known.shares.T @ joined[known.rows]).T
        centres = np.zeros((joined.shape[1], len(is_other)), np.float32)
        for number in range(_N_ROUNDS):
            logits = start + joined @ centres if number else start
            guesses = softmax(logits + _even_out(logits, is_other), axis=1).astype(np.float32)
            guesses[known.rows] = known.targets / known.targets.sum(axis=1, keepdims=True).clip(1)
            shares = sharpen(spread(pool.graph, guesses, known.rows)).astype(np.float32)
            # Texts that fit no name are not alike, and have no centre.
            centres = _CLUSTER_SCALE * unit_rows(shares.T @ joined).T * ~is_other
        return centres

    folds = np.argsort(np.argsort(labels.targets.argmax(axis=1), kind="stable")) % _N_FOLDS
    for fold in np.unique(folds):
        held[folds == fold] = joined[labels.rows[folds == fold]] @ find_centres(
            labels.take(folds != fold)
        )
    ends = np.cumsum([view.shape[1] for view in pool.views[:-1]], dtype=int)
    *dense, latent = np.split(find_centres(labels) / len(pool.views) ** 0.5, ends)
    coefs = dict(enumerate([*dense, pool.components @ latent]))
    return Source(coefs, _centred(pool, coefs), held, 1.0)


def _priors(
    named: np.ndarray, labels: Labels, is_other: np.ndarray, multilabel: bool
) -> dict[str, Source]:
    """Biases, from the logits that the names give the pool, and from the classes' sizes."""
    shares, total = labels.shares, labels.weights.sum()

    def constant(bias: np.ndarray, prior: float) -> Source:
        return Source({}, bias, np.broadcast_to(bias, shares.shape), prior)

    # A row's own label is left out of the sizes that score it.
    sizes, left = shares.sum(axis=0), shares.sum(axis=0) - shares
    if not multilabel:
        sources = {"bias": constant(_even_out(named, is_other), 1.0)}
        if not sizes.any():
            return sources
        expected = labels.trust * (sizes.std() > 0.25 * sizes.mean())
        return sources | {"sizes": Source({}, np.log1p(sizes), np.log1p(left), expected)}
    least = float(np.quantile(named[:, ~is_other], max(1 - _USUAL_LABELS / (~is_other).sum(), 0.5)))
    least = max([least, *_even_out(named, is_other)[is_other]])
    sources = {"bias": constant(np.full(len(is_other), -least), 1.0)}
    if total:
        usual = logit((sizes.mean() + 0.5) / (total + 1))
        rates = [logit((each + 0.5) / (total + 1)) - usual for each in (sizes, left)]
        sources |= {"sizes": Source({}, rates[0], rates[1], labels.trust)}
        sources |= {"rarity": constant(np.full(len(is_other), usual), 0.0)}
    return sources


def _even_out(logits: np.ndarray, is_other: np.ndarray) -> np.ndarray:
    """Biases that lessen the differences in size, and give the catch-all the texts of no class."""
    bias, named = np.zeros(len(is_other)), logits[:, ~is_other]
    bias[~is_other] = shift_priors(named, np.zeros(named.shape[1]), -_EVENING_OUT)
    if is_other.any() and named.shape[1] == 1:
        bias[is_other] = _split_in_two(named[:, 0])
    elif is_other.any():
        named = named + bias[~is_other]
        most = np.quantile(named.max(axis=1), _MOST_UNFIT)
        # What the best of so many logits would stay under, if they were only noise.
        noise = named.mean() + named.std() * ndtri(_NO_FIT_CHANCE ** (1 / named.shape[1]))
        bias[is_other] = min(noise, most)
    return bias


def _split_in_two(values: np.ndarray) -> float:
    """Otsu's threshold. Beside a single class, the catch-all may well be most of the texts."""
    ordered, sizes = np.sort(values), np.arange(1, len(values))
    gaps = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (sizes * sizes[::-1])
    return float(ordered[gaps.argmax() :][:2].mean())


def _weigh(sources: list[Source], labels: Labels, multilabel: bool) -> np.ndarray:
    priors, shares = np.array([source.prior for source in sources]), labels.shares
    # The only row of a class says nothing of how the others would score it.
    is_alone = (shares > 0) & (shares.sum(axis=0) - shares < 1e-6)
    weights = labels.weights[:, None] * (~is_alone if multilabel else ~is_alone.any(1)[:, None])
    if not weights.any():
        return priors
    scores, none = np.array([source.held for source in sources]), np.zeros((len(weights), 0))
    model = SoftmaxRegression(labels.targets, weights, multilabel, scores, none)
    # Among two classes a row says one bit, and is often right by luck.
    strength = max(_WEIGHT_PRIOR, _PRIOR_IN_BITS / np.log2(shares.shape[1]))
    penalty = ridge(priors, strength / labels.trust)
    return model.fit(priors, penalty, [(0, None)] * len(priors), ftol=1e-6)[0]


def _fit_residuals(
    pool: Pool, labels: Labels, held: np.ndarray, multilabel: bool
) -> list[np.ndarray]:
    """Logistic regression on what the held-out logits get wrong. It parts classes that are near."""
    views, n_rows = [view[labels.rows] for view in pool.views], len(labels.rows)
    if has_kernel := n_rows <= _MOST_ROWS_FOR_KERNEL:
        # The same problem, in as many dimensions as there are rows.
        kernel = sum(safe_sparse_dot(view, view.T, dense_output=True) for view in views)
        inputs = linalg.cholesky(kernel + 1e-3 * np.eye(n_rows), lower=True).astype(np.float32)
    else:
        inputs = sparse.hstack(list(map(sparse.csr_array, views)), "csr")
    model = SoftmaxRegression(labels.targets, labels.weights, multilabel, held[None], inputs)
    start = np.append(1, np.zeros(inputs.shape[1] * held.shape[1]))
    strength = np.append(1e3, np.full(len(start) - 1, _COEF_PRIOR * len(views) / labels.trust**2))
    units = np.append(1e-3, np.ones(len(start) - 1))
    found, _ = model.fit(start, ridge(start, strength), None, units, maxiter=_N_STEPS, maxcor=5)
    coef = model.split(found)[1].astype(np.float32)
    if not has_kernel:
        return np.split(coef, np.cumsum([view.shape[1] for view in views[:-1]], dtype=int))
    duals = linalg.solve_triangular(inputs, coef, trans="T", lower=True)
    return [view.T @ duals for view in views]
