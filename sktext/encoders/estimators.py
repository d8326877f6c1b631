"""How an estimator holds an encoder, frozen or tuned; and `BertEmbedder`, which does no more."""

import copy
from contextlib import suppress
from dataclasses import KW_ONLY, asdict, dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from sktext.base.abilities import Ability
from sktext.base.estimator import TextTransformer
from sktext.base.inputs import check_not_empty, check_texts
from sktext.base.params import check_choice, check_flags, check_numbers, refuse
from sktext.base.state import SavedState, public
from sktext.encoders.cache import FrozenStates
from sktext.encoders.choice import resolve_encoder
from sktext.encoders.encoder import NORMALIZE, Encoder, EncoderSettings, Pooling, apply_layers
from sktext.encoders.loading import (
    encoder_from_files,
    encoder_to_files,
    load_encoder,
    read_settings,
)
from sktext.preprocessing.sentences import Span, TextChunker, join_spans
from sktext.system.devices import explain_out_of_memory, resolve_device


@dataclass(eq=False, repr=False, kw_only=True)
class UsesEncoder(SavedState):
    """Loads the encoder of these parameters at the fit, and finds it again in a saved model."""

    encoder: Any = "auto"
    pooling: str = "auto"
    lowercase: bool | str = "auto"
    prompt: str | None = None
    trust_remote_code: bool = False
    device: Any = "auto"

    _live_is_loading = False

    def _check_encoder_params(self) -> None:
        check_flags(self, "lowercase", also=["auto"])
        if not isinstance(self.prompt, str | None):
            raise refuse(self, "prompt", "None or a text")
        check_choice(self, "pooling", ("auto", "mean", "cls"))
        check_flags(self, "trust_remote_code")

    def _learn_encoder(self, texts: list[str], tune: bool = False, verbose: int = 0) -> Encoder:
        source = resolve_encoder(self.encoder, texts, resolve_device(self.device), verbose=verbose)
        plain = load_encoder(source, None, self.trust_remote_code)
        encoder = replace(plain, settings=read_settings(source, plain, self.lowercase, self.prompt))
        if encoder.max_tokens < 1:
            raise refuse(self, "prompt", "short enough to leave room in the encoder's window")
        self.encoder_param_, self.encoder_source_ = str(self.encoder), source
        self.encoder_revision_, self.encoder_settings_ = encoder.revision, asdict(encoder.settings)
        self.encoder_fingerprint_, self.encoder_width_ = encoder.fingerprint, encoder.width
        # A tuned encoder's weights are saved with the module's, so it needs only the rest.
        self.encoder_files_ = encoder_to_files(encoder, weights=False) if tune else None
        self.is_tuned_, self._live_encoder = tune, (source, encoder)
        return encoder

    @property
    def _settings(self) -> EncoderSettings:
        return EncoderSettings(**self.encoder_settings_)

    def _get_encoder(self) -> Encoder:
        """The encoder of the fit. Setting `encoder` after the fit says where it has moved to."""
        source = self.encoder_source_
        if not (self.encoder_files_ or str(self.encoder) in (self.encoder_param_, "auto")):
            source = resolve_encoder(self.encoder, [], torch.device("cpu"))
        if "_live_encoder" not in vars(self) or self._live_encoder[0] != source:
            files, trust = self.encoder_files_, self.trust_remote_code
            encoder = encoder_from_files(files, trust) if files else self._load_pretrained(source)
            if not self.is_tuned_ and encoder.fingerprint != self.encoder_fingerprint_:
                raise ValueError(
                    f"The encoder at {source!r} has other weights or another vocabulary than this "
                    "model was trained with. Point set_params(encoder=...) at the original, or "
                    "fit again."
                )
            self._live_encoder = source, replace(encoder, settings=self._settings)
        return self._live_encoder[1]

    def _load_pretrained(self, source: str) -> Encoder:
        if self.encoder_revision_ is not None:
            # A copy of the repository, or one whose history was squashed, lacks the commit.
            with suppress(OSError):
                return load_encoder(source, self.encoder_revision_, self.trust_remote_code)
        return load_encoder(source, None, self.trust_remote_code)

    def _model_to_tune(self) -> Any:
        """A model that no other estimator shares. A saved one's weights come with the module's."""
        if self._live_is_loading:
            return self._get_encoder().model
        return copy.deepcopy(self._load_pretrained(self.encoder_source_).model)

    def _import_state(self, state: dict[str, Any]) -> None:
        self._live_is_loading = True
        super()._import_state(state)
        del self._live_is_loading


@dataclass(eq=False, repr=False, kw_only=True)
class ReadsChunks(UsesEncoder):
    """Also cuts texts into chunks, and caches their states."""

    chunker: Any = None
    embed_encoder: bool = False
    cache_dir: Any = None
    cache_size: float = 10.0

    def _check_encoder_params(self) -> None:
        super()._check_encoder_params()
        if not isinstance(self.chunker, TextChunker | None):
            raise refuse(self, "chunker", "None or a TextChunker")
        check_flags(self, "embed_encoder")
        check_numbers(self, "cache_size")

    def _learn_encoder(self, texts: list[str], tune: bool = False, verbose: int = 0) -> Encoder:
        encoder = super()._learn_encoder(texts, tune, verbose)
        self.text_chunker_: TextChunker | None = None
        if self.chunker is not None:
            n_positions = replace(encoder, settings=EncoderSettings()).max_tokens
            limit = min(self.chunker.max_characters, n_positions)
            self.text_chunker_ = clone(self.chunker).set_params(max_characters=limit).fit(texts)
        if self.embed_encoder and not tune:
            self.encoder_files_ = encoder_to_files(encoder, weights=True)
        return encoder

    def _find_chunks(self, text: str) -> list[list[Span]]:
        chunker = self.text_chunker_
        return self._get_encoder().find_chunks(text) if chunker is None else chunker.locate(text)

    def _read_windows(self, texts: list[str], warn: bool = True) -> list[list[np.ndarray]]:
        """Each text's windows of token ids. An empty text has one, of markers alone."""
        encoder = self._get_encoder()
        if warn and self.text_chunker_ is not None:  # of what it cuts off
            by_text: Any = self.text_chunker_.transform(texts)
        else:
            by_text = [[join_spans(t, spans) for spans in self._find_chunks(t)] for t in texts]
        return [[w for c in chunks or [""] for w in encoder.windows(c)] for chunks in by_text]

    def _open_states(self, windows: list[Any], device: torch.device, **how: bool) -> FrozenStates:
        encoder = self._get_encoder()
        return FrozenStates(encoder, windows, device, self.cache_dir, self.cache_size, **how)

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            # Code inside the saved model was trusted at its fit.
            has_code = any(name.endswith(".py") for name in state.get("encoder_files_") or ())
            state |= {"lowercase": False, "prompt": "", "trust_remote_code": has_code}
            if "chunker_" in state:
                state["text_chunker_"] = state.pop("chunker_")
                state |= {"encoder_revision_": None, "encoder_settings_": asdict(EncoderSettings())}

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        if self.embed_encoder and state.get("encoder_files_", "unfitted") is None:
            state["encoder_files_"] = encoder_to_files(self._get_encoder(), weights=True)
        return state


@public
@dataclass(eq=False, repr=False)
class BertEmbedder(ReadsChunks, TextTransformer):
    """One vector for each text, from a frozen encoder's states in all of its chunks.

    It needs the extra ``bert``.

    Parameters
    ----------
    encoder : str or path, default="auto"
        A Hugging Face encoder's name or folder. "auto" chooses by the texts' language and the
        device, and names its choice before a download. A saved model keeps the name or folder as
        `encoder_source_` and the hub's commit as `encoder_revision_`, and refuses other weights.
        If the encoder has moved, set this parameter on the loaded model.
    chunker : TextChunker, optional
        None fills the encoder's window with tokens, and cuts nothing off. Its chunks don't
        depend on the corpus, so every fold finds them in the cache. A given chunker counts
        characters, and is held to as many as the encoder has positions.
    lowercase : bool or "auto", default="auto"
        Whether to lower the case before the encoder's tokenizer. "auto" does where the vocabulary
        has no capitals, or a sentence-transformers model asks for it.
    prompt : str, optional
        Put before each chunk, such as E5's ``"query: "``. None is a sentence-transformers model's
        default prompt, if it has one.
    trust_remote_code : bool, default=False
        Run the Python code that some encoders come with. Without it they are refused.
    embed_encoder : bool, default=False
        Keep a copy of the encoder inside the fitted model, for use offline. It can also be set
        after the fit, before saving.
    cache_dir : path, optional
        A folder in which to keep a frozen encoder's states for other processes. Texts can be
        recovered from them, so only you can read it. None is ``$SKTEXT_CACHE`` if that is set;
        otherwise states are kept in memory, and nothing is written.
    cache_size : float, default=10.0
        The cache's limit in gigabytes; 0 stores nothing. In memory it is also held to 0.5, or to
        4.25 once a network has trained. BERT-base takes 1.5 GB for a million tokens.
    pooling : {"auto", "mean", "cls"}, default="auto"
        A chunk's vector: the mean of its tokens' states, or its ``[CLS]`` state. Chunks are then
        averaged, in proportion to their lengths. "auto" is the mean, or a sentence-transformers
        model's own pooling, with its dense layers after the average.
    normalize : bool or "auto", default=False
        Whether `transform` gives each vector length 1, at which a linear model needs a far larger
        ``C``. "auto" does if `pooling` is a sentence-transformers model's own, and that model does.
    device : str, default="auto"
        "cpu", "cuda", "cuda:1" or "mps". "auto" is CUDA or MPS if it passes a trial.

    Attributes
    ----------
    encoder_source_ : str
        The name or the folder of the encoder that was taken.
    encoder_width_ : int
        The width of its states.

    See Also
    --------
    EncoderClassifier : Tunes the encoder too.
    BertChunkClassifier : Learns which chunks matter.

    Examples
    --------
    >>> from sktext import BertEmbedder
    >>> len(BertEmbedder(encoder_folder).fit_transform(["很好吃", "好吃" * 600]))
    2
    """

    _abilities = Ability.UNSUPERVISED | Ability.TORCH | Ability.EMBEDS

    encoder: Any = "auto"
    _: KW_ONLY
    normalize: bool | str = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Load the encoder, and fit the chunker."""
        self._check_encoder_params()
        check_flags(self, "normalize", also=["auto"])
        texts = check_texts(X)
        check_not_empty(len(texts))
        self._learn_encoder(texts)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return an array with a row for each text."""
        return self._indexed_like(X, self._encode(X, self.normalize))

    def embed(self, X: Any) -> np.ndarray:
        """Return each text's vector, of length 1 whatever `normalize` is."""
        return self._encode(X, normalize=True)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns."""
        width = self._encode([], normalize=False).shape[1]
        return np.array([f"bert{n}" for n in range(width)], dtype=object)

    @explain_out_of_memory()
    def _encode(self, X: Any, normalize: bool | str) -> np.ndarray:
        check_is_fitted(self, "encoder_width_")
        by_text = self._read_windows(check_texts(X))
        windows = list(chain.from_iterable(by_text))
        rows = np.repeat(np.arange(len(by_text)), [len(each) for each in by_text])
        states = self._open_states(windows, resolve_device(self.device, fall_back=True))
        pooling = Pooling.choose(self._settings, self.pooling, usual=["mean"])
        sums = np.zeros((len(by_text), len(pooling.modes) * self.encoder_width_))
        for position, vector in states.pool(windows, pooling):
            sums[rows[position]] += vector.astype(float) * len(windows[position])
        lengths = np.array([sum(map(len, each)) for each in by_text])
        layers = self._settings.layers if self.pooling == "auto" else ()
        if normalize != "auto":
            layers = layers[:-1] if layers[-1:] == (NORMALIZE,) else layers
            layers += (NORMALIZE,) if normalize else ()
        return apply_layers(torch.from_numpy(sums / lengths[:, None]), layers).float().numpy()

    def _migrate_state(self, state: dict[str, Any], saved_format: int) -> None:
        super()._migrate_state(state, saved_format)
        if saved_format < 2:
            state["normalize"] = "auto"
