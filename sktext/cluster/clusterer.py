"""`TextClusterer`: from texts to named, nested groups."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted

from sktext.base.duplicates import same_text_keys
from sktext.base.estimator import TEXT_INPUT
from sktext.base.inputs import as_pandas, check_labels_match, check_texts, object_array
from sktext.base.params import check_counts, draw_seed, is_count
from sktext.base.state import public
from sktext.classifiers.heads import unit_rows
from sktext.classifiers.views import FrozenViews
from sktext.cluster.keywords import count_phrases, find_keywords, name_groups
from sktext.cluster.tree import Tree, add_rows, grow_tree
from sktext.features.letters import read_ngrams

# The graph takes time by the square of its rows. The others go to their nearest leaves.
_MOST_IN_GRAPH, _TEXTS_AT_ONCE = 8_000, 4_096
_NGRAM_WEIGHT, _WEIGHT_BESIDE_PROMPT = 0.5, 0.7
_N_EXAMPLES, _FIRST_A_CLASS = 5, 10


@public
@dataclass(eq=False, repr=False)
class TextClusterer(FrozenViews, ClusterMixin, BaseEstimator):
    """Finds the groups in some texts, and names them. No text is left out as an outlier.

    Texts are compared by frozen encoders' vectors and by n-grams. The groups are found by spectral
    clustering, and nest, so `cut` gives coarser or finer ones at once. Copies count as one text.

    Parameters
    ----------
    n_clusters : int or "auto", default="auto"
        "auto" takes the number at which the groups are most distinct, up to 200 beside any classes.
    encoder : str, path, BertEmbedder, a list of them, or None, default="auto"
        As in `FewShotClassifier`. None uses n-grams alone, and downloads nothing.
    max_characters : int, optional
        The encoders read only so much of a text, to save time.
    random_state : int or RandomState, default=0
        Past 8,000 texts, it draws those that the groups are found in.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA or MPS if it passes a trial.
    verbose : int, default=0
        If not 0, always name the encoders that "auto" takes.

    Attributes
    ----------
    labels_ : ndarray of int
        Each row's group, of which 0 is the largest. Only an empty text has none, and gets -1.
    n_clusters_ : int
    summary_ : DataFrame
        A row for each group: its `name`, `size`, `keywords`, typical texts as `examples`, and
        `label`, which is its class in y, or None. A saved clusterer keeps no text, and so no
        examples.

    See Also
    --------
    discover_classes : The same for a file, as a sheet to edit and train on.

    Examples
    --------
    >>> from sktext import TextClusterer
    >>> things = ("late parcel", "card refund")
    >>> texts = [f"{start} {thing}" for start in ("my", "a", "the", "our") for thing in things]
    >>> clusterer = TextClusterer(2, encoder=None).fit(texts)
    >>> clusterer.summary_["name"][clusterer.predict(["the parcel is late"])].tolist()
    ['late parcel']
    """

    n_clusters: int | str = "auto"
    _: KW_ONLY
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the groups. `y` has the labels that are known so far, and None for the other rows.

        Each class of y is then one group, and the other groups are proposals for new classes.
        """
        self._check_params()
        check_counts(self, "n_clusters", also=["auto"])
        self.__dict__.pop("labels_", None)
        texts, seed = check_texts(X), draw_seed(self.random_state)
        codes, self.classes_ = _read_known(y, texts)
        keys = same_text_keys(texts)
        sample = _sample(keys, codes, seed)
        wanted = self._check_number(len(sample))
        some = [texts[row] for row in sample]
        self._fit_readers(some, [], wants_prompt=True)
        pool = self._fit_pool(some)
        self.components_ = pool.components.astype(np.float32)
        self.ngram_centre_ = (pool.centres[-1] @ self.components_).astype(np.float32)
        vectors = self._join_views(pool.views[:-1], pool.views[-1])
        tree, leaves, n_groups = grow_tree(vectors, codes[sample], wanted, seed)
        self.centres_of_leaves_, self.merges_, self.classes_of_leaves_ = tree
        self.phrases_, held = count_phrases(some)
        counts = sparse.csr_array(add_rows(leaves, held))
        self.phrase_counts_ = counts.data, counts.indices, counts.indptr
        self.sample_sizes_ = np.bincount(leaves)
        self.leaves_ = self._place_rows(texts, keys, codes, sample, leaves)
        self._live_sample = object_array(some), vectors, leaves
        return self._take_groups(n_groups)

    def predict(self, X: Any) -> np.ndarray:
        """Return the group that each text is nearest to, or -1 for an empty text."""
        check_is_fitted(self, "labels_")
        leaves = self._find_leaves(check_texts(X))
        return np.where(leaves < 0, -1, self.groups_of_leaves_[leaves])

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, with any labels, and return `labels_`."""
        return self.fit(X, y).labels_

    def cut(self, n_clusters: int) -> Self:
        """Return a copy with so many groups, or as nearly so as there can be, with no new fit.

        Each finer group lies within one coarser group. Two classes of y are never merged.
        """
        check_is_fitted(self, "labels_")
        if not is_count(n_clusters):
            raise ValueError(f"n_clusters must be an integer of at least 1; got {n_clusters!r}.")
        # A plain copy would go through the saved state, which has no examples.
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin._take_groups(n_clusters)

    @property
    def summary_(self) -> pd.DataFrame:
        check_is_fitted(self, "labels_")
        if "_live_summary" not in vars(self):
            self._live_summary = self._summarize()
        return self._live_summary.copy()

    def _check_number(self, n_texts: int) -> int | None:
        wanted: Any = None if self.n_clusters == "auto" else self.n_clusters
        if n_texts < max(wanted or 2, 2):
            raise ValueError(
                f"There are only {n_texts} different texts to group. Give more"
                + (", or lower `n_clusters=`." if n_texts > 1 else ".")
            )
        if wanted is not None and wanted < len(self.classes_):
            raise ValueError(
                f"The labels have {len(self.classes_)} classes, each of which is a group. Raise "
                "`n_clusters=` to that at least, or leave it out."
            )
        return wanted

    def _join_views(self, views: list[np.ndarray], terms: Any) -> np.ndarray:
        topics = unit_rows(terms @ self.components_ - self.ngram_centre_)
        if not views:
            return topics
        # A masked language model has two views, and sees more of Chinese.
        has_prompt = any(self.clozes_)
        weights = [
            _WEIGHT_BESIDE_PROMPT if has_prompt and reader.cloze is None else 1
            for reader in self._readers
            for _ in reader.kinds
        ]
        meaning = unit_rows(np.hstack([w * view for w, view in zip(weights, views, strict=True)]))
        return unit_rows(np.hstack([meaning, _NGRAM_WEIGHT * topics]))

    def _find_leaves(self, texts: list[str]) -> np.ndarray:
        leaves = np.full(len(texts), -1)
        for rows in gen_batches(len(texts), _TEXTS_AT_ONCE) if texts else ():
            views = self._centre(self._read(texts[rows]))
            vectors = self._join_views(views, read_ngrams(self.ngram_steps_, texts[rows]))
            leaves[rows] = (vectors @ self.centres_of_leaves_.T).argmax(axis=1)
        return np.where([bool(text.strip()) for text in texts], leaves, -1)

    def _place_rows(
        self, texts: list[str], keys: Any, codes: Any, sample: np.ndarray, leaves: np.ndarray
    ) -> np.ndarray:
        """Every row's leaf. Copies share one, but a labelled row is always in one of its class."""
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        found = np.full(len(firsts), -1)
        found[copies[sample]] = leaves
        rest = np.flatnonzero(found < 0)
        found[rest] = self._find_leaves([texts[row] for row in firsts[rest]])
        placed, classes = np.where(keys == 0, -1, found[copies]), self.classes_of_leaves_
        for code in range(len(self.classes_)):
            placed[(codes == code) & (classes[placed] != code)] = np.argmax(classes == code)
        placed[sample] = leaves
        return placed

    def _take_groups(self, n_groups: int) -> Self:
        groups = Tree(self.centres_of_leaves_, self.merges_, self.classes_of_leaves_).cut(n_groups)
        has_leaf = self.leaves_ >= 0
        order = np.argsort(-np.bincount(groups[self.leaves_[has_leaf]]), kind="stable")
        self.groups_of_leaves_, self.n_clusters_ = np.argsort(order)[groups], len(order)
        self.labels_ = np.where(has_leaf, self.groups_of_leaves_[self.leaves_], -1)
        self.__dict__.pop("_live_summary", None)
        return self

    def _summarize(self) -> pd.DataFrame:
        groups, codes = self.groups_of_leaves_, np.full(self.n_clusters_, -1)
        np.maximum.at(codes, groups, self.classes_of_leaves_)
        labels = [None if code < 0 else self.classes_[code] for code in codes]
        counts = sparse.csr_array(self.phrase_counts_, (len(groups), len(self.phrases_)))
        sizes = np.bincount(groups, self.sample_sizes_)
        keywords = find_keywords(self.phrases_, add_rows(groups, counts).toarray(), sizes)
        examples = self._find_examples()
        columns = {
            "name": name_groups(keywords, examples, labels),
            "size": np.bincount(self.labels_[self.labels_ >= 0]),
            "keywords": keywords,
            "examples": examples,
            "label": pd.Series(labels, dtype=object),
        }
        return pd.DataFrame(columns).rename_axis("group")

    def _find_examples(self) -> list[list[str]]:
        """The text nearest to each group's centre, and then typical ones that are unlike it."""
        if "_live_sample" not in vars(self):
            return [[] for _ in range(self.n_clusters_)]
        (texts, vectors, leaves), examples = self._live_sample, []
        for group in range(self.n_clusters_):
            rows = np.flatnonzero(self.groups_of_leaves_[leaves] == group)
            own = vectors[rows]
            typical, likeness = own @ unit_rows(own.mean(axis=0)[None])[0], np.zeros(len(rows))
            chosen = []
            for _ in range(min(_N_EXAMPLES, len(rows))):
                chosen.append(best := (typical - likeness / 2).argmax())
                likeness, typical[best] = np.maximum(likeness, own @ own[best]), -np.inf
            examples.append(texts[rows[chosen]].tolist())
        return examples

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(TEXT_INPUT)
        return tags


def _read_known(y: Any, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's class, or -1, and the classes. An empty text has none."""
    if y is None:
        return np.full(len(texts), -1), np.zeros(0, object)
    check_labels_match(texts, y)
    labels = list(as_pandas(y))
    if any(np.ndim(label) or isinstance(label, set | frozenset) for label in labels):
        raise ValueError("A text is in one group, so y must hold one label a row, or None.")
    pairs = zip(labels, texts, strict=True)
    known = [None if pd.isna(c) or c == "" or not text.strip() else c for c, text in pairs]
    codes, classes = pd.factorize(object_array(known))
    return codes, object_array([c.item() if isinstance(c, np.generic) else c for c in classes])


def _sample(keys: np.ndarray, codes: np.ndarray, seed: int) -> np.ndarray:
    """Rows of different texts, whatever their order. A few of each class are among them."""
    rows = pd.DataFrame({"key": keys, "code": codes}).query("key != 0").drop_duplicates()
    is_copy = (rows["code"] < 0) & rows["key"].duplicated(keep=False)
    rows = rows[~is_copy].sort_values(["key", "code"]).sample(frac=1, random_state=seed)
    is_needed = (rows["code"] >= 0) & (rows.groupby("code").cumcount() < _FIRST_A_CLASS)
    taken = pd.concat([rows[is_needed], rows[~is_needed]])[: max(_MOST_IN_GRAPH, is_needed.sum())]
    return taken.sort_values(["key", "code"]).index.to_numpy()
