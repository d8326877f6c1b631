"""The baselines: plain torch modules in a stock NeuralNetClassifier."""

from typing import Any

import numpy as np
import torch
from skorch import NeuralNetClassifier
from skorch.dataset import Dataset
from torch import Tensor, nn

from sktext.system.devices import has_fast_bfloat16

HEADLINE_LENGTH = 32


class TextCNN(nn.Module):
    def __init__(self, n_words: int, n_classes: int, size: int = 300) -> None:
        super().__init__()
        self.embed = nn.Embedding(n_words, size, padding_idx=0)
        self.filters = nn.ModuleList(nn.Conv1d(size, 256, width) for width in (2, 3, 4))
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(3 * 256, n_classes))

    def forward(self, ids: Tensor) -> Tensor:
        return self.pool(self.embed(ids))

    def pool(self, x: Tensor) -> Tensor:
        x = x.transpose(1, 2)
        return self.head(torch.cat([layer(x).relu().amax(2) for layer in self.filters], 1))


class BiLSTM(nn.Module):
    def __init__(self, n_words: int, n_classes: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(n_words, 300, padding_idx=0)
        self.lstm = nn.LSTM(300, 128, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(256, n_classes))

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embed(ids))[0].amax(1))


class BiLSTMCNN(TextCNN):
    def __init__(self, n_words: int, n_classes: int) -> None:
        super().__init__(n_words, n_classes, size=256)
        self.embed = nn.Embedding(n_words, 300, padding_idx=0)
        self.lstm = nn.LSTM(300, 128, batch_first=True, bidirectional=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.pool(self.lstm(self.embed(ids))[0])


class AttentiveGRU(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(100, 50, batch_first=True, bidirectional=True)
        self.score = nn.Sequential(nn.Linear(100, 100), nn.Tanh(), nn.Linear(100, 1, bias=False))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        states = self.gru(x)[0]
        return (self.score(states).masked_fill(~mask[..., None], -1e4).softmax(1) * states).sum(1)


class HAN(nn.Module):
    def __init__(self, n_words: int, n_classes: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(n_words, 100, padding_idx=0)
        self.words, self.sentences = AttentiveGRU(), AttentiveGRU()
        self.head = nn.Linear(100, n_classes)

    def forward(self, ids: Tensor) -> Tensor:
        flat = ids.flatten(0, 1)
        sentences = self.words(self.embed(flat), flat > 0).unflatten(0, ids.shape[:2])
        return self.head(self.sentences(sentences, (ids > 0).any(2)))


class Bfloat16Net(NeuralNetClassifier):
    def infer(self, x: Any, **fit_params: Any) -> Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self.module_.training):
            return super().infer(x, **fit_params).float()


def stock_net(module: nn.Module, precision: str, **settings: Any) -> NeuralNetClassifier:
    """It trains in bfloat16 wherever sktext does."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    in_bfloat16 = precision == "auto" and has_fast_bfloat16(torch.device(device))
    return (Bfloat16Net if in_bfloat16 else NeuralNetClassifier)(
        module,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=2e-3,
        train_split=None,
        iterator_train__shuffle=True,
        device=device,
        verbose=0,
        **settings,
    )


def number_words(documents: Any) -> dict[str, int]:
    """0 is padding, and 1 is unknown."""
    return {word: n for n, word in enumerate(sorted({w for d in documents for w in d}), start=2)}


def pad_headlines(documents: Any, numbers: dict[str, int]) -> np.ndarray:
    ids = np.zeros((len(documents), HEADLINE_LENGTH), np.int64)
    for row, tokens in zip(ids, documents, strict=True):
        row[: len(tokens)] = [numbers.get(token, 1) for token in tokens]
    return ids


class Articles(Dataset):
    def __init__(self, documents: list[list[list[int]]], labels: np.ndarray) -> None:
        self.documents, self.labels = documents, labels

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, row: int) -> tuple[list[list[int]], int]:
        return self.documents[row], self.labels[row]


def pad_articles(batch: list[tuple[list[list[int]], int]]) -> tuple[Tensor, Tensor]:
    """Pad to the batch's longest document and sentence."""
    documents, labels = zip(*batch, strict=True)
    longest = max(len(sentence) for document in documents for sentence in document)
    ids = np.zeros((len(documents), max(map(len, documents)), longest), np.int64)
    for grid, document in zip(ids, documents, strict=True):
        for row, sentence in zip(grid, document, strict=False):
            row[: len(sentence)] = sentence
    return torch.from_numpy(ids), torch.tensor(labels)
