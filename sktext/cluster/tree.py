"""Nested groups of unit vectors: spectral clustering, ended by Ward's linkage.

Each row is linked to its nearest others, and the graph's leading eigenvectors place the rows
(Ng, Jordan and Weiss 2001). Small leaves are gathered there, and merged two at a time.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import squareform

from sktext.classifiers.heads import find_neighbours, unit_rows

_N_NEIGHBOURS, _RANK_OFFSET = 25, 3
# Eigenvectors fade out past this many for each group.
_AXES_A_GROUP, _FEWEST_AXES = 1.8, 256
_MOST_CHOSEN, _ROWS_A_GROUP, _N_TRIED, _NEARLY = 200, 10, 24, 0.03
_EVENNESS, _FAR_BETTER, _N_ROUNDS = 1.5, 1.045, 8
# Fewer labelled rows than this join others of their class before they can claim a group.
_FEWEST_LABELS = 5
_LEAVES_A_GROUP, _FEWEST_LEAVES, _ROWS_A_LEAF = 4, 200, 5


class Tree(NamedTuple):
    """Leaves, as their centres, and the pairs of them whose groups merge, in order.

    `classes` has each leaf's class, or -1. Groups of different classes never merge.
    """

    centres: np.ndarray
    merges: np.ndarray
    classes: np.ndarray

    def cut(self, n_groups: int) -> np.ndarray:
        """Each leaf's group, of as nearly so many as there can be."""
        pairs, n_leaves = self.merges[: max(len(self.centres) - n_groups, 0)], len(self.centres)
        links = sparse.csr_matrix((np.ones(len(pairs)), tuple(pairs.T)), (n_leaves, n_leaves))
        return connected_components(links, directed=False)[1]


def grow_tree(
    vectors: np.ndarray, codes: np.ndarray, n_groups: int | None, seed: int
) -> tuple[Tree, np.ndarray, int]:
    """Return the tree, each row's leaf, and the number of groups, which is chosen if None.

    The rows are distinct. `codes` numbers the classes of those that have one, and is otherwise -1.
    """
    graph, n_classes = _link(vectors, codes), codes.max() + 1
    most = n_groups or max(min(_MOST_CHOSEN, len(vectors) // _ROWS_A_GROUP) + n_classes, 2)
    axes = _embed(graph, max(int(_AXES_A_GROUP * most), _FEWEST_AXES), seed)
    n_groups = n_groups or _choose_number(vectors, graph, axes, codes, most)
    points = _place(axes, n_groups)
    wanted = min(max(_LEAVES_A_GROUP * n_groups, _FEWEST_LEAVES), len(vectors) // _ROWS_A_LEAF)
    leaves = _gather(points, codes, max(wanted, 2 * n_groups))
    groups = np.zeros(len(codes), int)
    if not n_classes:
        groups = _settle(vectors, graph, points, leaves, n_groups)
        leaves = _number_pairs(leaves, groups)
    # A new text goes to the nearest leaf, so these do too.
    centres, homes = unit_rows(add_rows(leaves, vectors)), _by_leaf(groups, leaves)
    nearest = np.where(codes < 0, (vectors @ centres.T).argmax(axis=1), leaves)
    used, leaves = np.unique(nearest, return_inverse=True)
    tree = _merge(points, leaves, codes, homes=homes[used])
    return tree._replace(centres=centres[used]), leaves, n_groups


def add_rows(groups: np.ndarray, values: Any) -> Any:
    """The sum of each group's rows."""
    ones, rows = np.ones(len(groups), np.float32), np.arange(len(groups))
    return sparse.csr_array((ones, (groups, rows))) @ values


def _link(vectors: np.ndarray, codes: np.ndarray) -> sparse.csr_array:
    """A neighbour weighs by its rank, so that loose groups are held together as tight ones are."""
    nearest, _ = find_neighbours(vectors, _N_NEIGHBOURS)
    weights = np.ones(nearest.shape, np.float32) / (np.arange(nearest.shape[1]) + _RANK_OFFSET)
    both = np.minimum(codes[:, None], codes[nearest]) >= 0
    weights[both] *= np.where(codes[:, None] == codes[nearest], 2, 0.01)[both]
    starts = np.arange(len(vectors) + 1) * nearest.shape[1]
    graph = sparse.csr_array((weights.ravel(), nearest.ravel(), starts), (len(vectors),) * 2)
    return (graph + graph.T).astype(np.float32)


def _embed(graph: sparse.csr_array, n_axes: int, seed: int) -> np.ndarray:
    """The leading eigenvectors, each scaled as by two steps of a random walk."""
    scale = sparse.diags_array(graph.sum(axis=1) ** -0.5)
    walk, n_rows = scale @ graph @ scale, graph.shape[0]
    if n_rows <= 5 * n_axes:
        values, axes = linalg.eigh(walk.toarray())
    else:
        start = np.random.default_rng(seed).random(n_rows, np.float32)
        values, axes = eigsh(walk, n_axes, which="LA", tol=1e-3, v0=start)
    return (axes * values.clip(0) ** 2)[:, ::-1][:, :n_axes]


def _place(axes: np.ndarray, n_groups: int) -> np.ndarray:
    fading = 1 + (np.arange(axes.shape[1], dtype=np.float32) / (_AXES_A_GROUP * n_groups)) ** 4
    return unit_rows(axes / fading)


def _gather(points: np.ndarray, codes: np.ndarray, n_leaves: int) -> np.ndarray:
    """Number the rows' leaves. A labelled row shares one only with rows of its class."""
    distances = np.sqrt((2 - 2 * squareform(points @ points.T, checks=False)).clip(0))
    leaves = fcluster(ward(distances), n_leaves, "maxclust")
    return _number_pairs(leaves, codes)


def _number_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack([first, second]), axis=0, return_inverse=True)[1].ravel()


def _by_leaf(values: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """Each leaf's value, which its rows share."""
    return values[np.unique(leaves, return_index=True)[1]]


def _settle(
    vectors: np.ndarray, graph: sparse.csr_array, points: np.ndarray, leaves: np.ndarray, n: int
) -> np.ndarray:
    """Each row's group, of `n`. A merge cannot be undone, so k-means mends the borders."""
    unknown = np.full(len(leaves), -1)
    groups, uneven = (_merge(points, leaves, unknown, e).cut(n)[leaves] for e in (_EVENNESS, 0))
    for _ in range(_N_ROUNDS):
        moved = (points @ unit_rows(add_rows(groups, points)).T).argmax(axis=1)
        groups = moved if len(np.unique(moved)) == groups.max() + 1 else groups
    # Groups of like sizes are usually better, unless a large one has to be cut up for that.
    is_cut_up = _modularity(graph, uneven) > _FAR_BETTER * _modularity(graph, groups) > 0
    is_as_tight = _silhouette(vectors, uneven) > (1 - _NEARLY) * _silhouette(vectors, groups)
    return uneven if is_cut_up and is_as_tight else groups


def _merge(
    points: np.ndarray, leaves: np.ndarray, codes: np.ndarray, evenness: float = 1, homes: Any = 0
) -> Tree:
    """Leaves of one home merge first. An `evenness` of 1 is Ward's linkage, and 0 the average."""
    sizes = np.bincount(leaves).astype(float)
    means, classes = add_rows(leaves, points) / sizes[:, None], _by_leaf(codes, leaves)
    homes = np.broadcast_to(homes, len(sizes))
    squares = np.square(means).sum(axis=1) if evenness else np.ones(len(sizes))
    distances, held = squares[:, None] + squares - 2 * means @ means.T, classes.copy()
    n_labels = np.bincount(leaves, codes >= 0)

    def price(group: int) -> np.ndarray:
        costs = distances[group] * (sizes * sizes[group] / (sizes + sizes[group])) ** evenness
        costs += 4 * len(points) * (homes != homes[group])
        if held[group] >= 0:
            costs[(held >= 0) & (held != held[group])] = np.inf
            is_stray = (held == held[group]) & (n_labels.clip(max=n_labels[group]) < _FEWEST_LABELS)
            costs[is_stray] = -1 / (1 + costs[is_stray])
        costs[(sizes == 0) | (np.arange(len(sizes)) == group)] = np.inf
        return costs

    costs = np.array([price(group) for group in range(len(sizes))])
    # A class is one group in every cut, but its parts draw in other leaves from where they lie.
    own = (np.flatnonzero(classes == code) for code in range(classes.max() + 1))
    merges: list[Any] = [pair for some in own for pair in pairwise(some)]
    while costs.flat[best := costs.argmin()] < np.inf:
        kept, joined = pair = divmod(int(best), len(sizes))
        merges += [pair] * bool(min(held[kept], held[joined]) < 0)
        n_labels[kept] += n_labels[joined]
        # Lance and Williams' formula for the distances to the joint group.
        share = sizes[kept] / (sizes[kept] + sizes[joined])
        beyond = distances[joined] - share * distances[pair] * bool(evenness)
        distances[kept] = distances[:, kept] = share * distances[kept] + (1 - share) * beyond
        held[kept], held[joined] = max(held[kept], held[joined]), -1
        sizes[kept], sizes[joined] = sizes[kept] + sizes[joined], 0
        costs[kept] = costs[:, kept] = price(kept)
        costs[joined] = costs[:, joined] = np.inf
    return Tree(means, np.array(merges, int).reshape(-1, 2), classes)


def _choose_number(
    vectors: np.ndarray, graph: sparse.csr_array, axes: np.ndarray, codes: np.ndarray, most: int
) -> int:
    """Modularity alone likes a few large groups, and the silhouette many small ones."""
    fewest = max(codes.max() + 1, 2)
    leaves = _gather(_place(axes, most), codes, max(2 * most, min(_FEWEST_LEAVES, len(codes))))
    tried, scores = np.unique(np.geomspace(fewest, max(most, fewest), _N_TRIED).round()), []
    for number in tried.astype(int):
        groups = _merge(_place(axes, number), leaves, codes).cut(number)[leaves]
        scores.append(max(_modularity(graph, groups), 0) ** 2 * _silhouette(vectors, groups))
    # One number's score is noisy, so its neighbours count too.
    smoothed = np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid")
    # Of two that are nearly as good, the finer: groups are easier to merge than to split.
    return int(tried[smoothed >= smoothed.max() - _NEARLY * abs(smoothed.max())][-1])


def _modularity(graph: sparse.csr_array, groups: np.ndarray) -> float:
    links = add_rows(groups, add_rows(groups, graph).T) / graph.sum()
    return float(links.trace() - np.square(links.sum(axis=1)).sum())


def _silhouette(vectors: np.ndarray, groups: np.ndarray) -> float:
    """By cosines, whose mean over a group needs only the group's sum."""
    sizes, rows = np.bincount(groups), np.arange(len(groups))
    totals = vectors @ add_rows(groups, vectors).T
    inside = 1 - (totals[rows, groups] - 1) / (sizes[groups] - 1).clip(1)
    totals[rows, groups] = -sizes[groups]
    outside = 1 - (totals / sizes).max(axis=1)
    widths = (outside - inside) / np.maximum(inside, outside).clip(1e-9)
    return float(np.mean(widths * (sizes[groups] > 1)))
