"""Labelling a table with a model beside you: all that the page of ``sktext label`` does."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from sktext.base.duplicates import same_text_keys
from sktext.base.inputs import check_texts
from sktext.base.normalize import normalize
from sktext.base.params import is_count
from sktext.datasets.corpus import Sheet, read_sheet
from sktext.datasets.project import NONE, SUFFIX, ClassEdit, Decision, Project, is_project
from sktext.datasets.tables import GUESS_COLUMN, SOURCE_COLUMN, TEST_COLUMN, ReadOptions, cell_text
from sktext.system.files import is_inside
from sktext.system.messages import inform
from sktext.workflow import progress
from sktext.workflow.data import as_table, check_has_text, source_name, unused_names
from sktext.workflow.finishing import Training
from sktext.workflow.hints import free_name
from sktext.workflow.learner import Learner, Lesson

MOST_ROWS = 200_000
_N_GUESSES, _N_EXAMPLES, _LONGEST_TEXT, _LONGEST_CELL = 9, 3, 20_000, 300
# A row that one tab shows is not offered to another for so many seconds.
_LEASE = 300
_AUTHOR = "python"

Card = dict[str, Any]


class Labeller:
    """Label a table with a model beside you, as the page of ``sktext label`` does.

    Each step is in the project's file before its method returns. Rows are named by their
    positions in the table, and a label goes to every copy of a text. A method's `author` tells
    callers apart: each undoes only its own steps, and is asked other rows.

    Parameters
    ----------
    data : path, table or list of texts
        Up to 200,000 rows, of which some may have labels. It is never changed.
    project : path, optional
        The file to keep the work in, or to resume. None is the name of `data`, ending in
        ``.sktext``. It holds a copy of the table, and `train_model` reads it.
    encoder : "auto", str or path, optional
        A sentence encoder, which the project remembers. None downloads nothing new.
    background : bool, default=False
        Refit in a thread after every step, so that no call waits for the model. Otherwise it is
        refitted when a call needs it, and after every 20 rows that `ask` gives.
    random_state : int, default=0
        Draws a new project's test rows.
    **reading
        Options of `load_corpus`.

    Attributes
    ----------
    path : Path
        The project's file.

    See Also
    --------
    make_labelling_sheet : For labelling in a spreadsheet.

    Examples
    --------
    >>> from sktext import Labeller
    >>> texts = [f"{words} {n}" for n in range(20) for words in ("late parcel", "refund me")]
    >>> with Labeller(texts, "tickets.sktext") as labeller:
    ...     for _ in range(8):
    ...         row = labeller.ask()
    ...         name = "delivery" if "parcel" in row["text"] else "refund"
    ...         _ = labeller.label([row["row"]], name, add=True)
    ...     table = labeller.table()
    >>> table["label"][:2].tolist(), table["labelled_by"].value_counts().to_dict()
    (['delivery', 'refund'], {'model': 32, 'person': 8})
    """

    def __init__(
        self,
        data: Any,
        project: str | PathLike[str] | None = None,
        *,
        encoder: Any = None,
        background: bool = False,
        random_state: int = 0,
        **reading: Any,
    ) -> None:
        if not is_count(random_state, minimum=0):
            raise ValueError(f"random_state must be an integer from 0; got {random_state!r}.")
        self._options, self._background = ReadOptions(**reading), background
        self.path = _project_path(data, project)
        self._name = Path(source_name(data, self.path.name)).resolve().name
        self._sheet = sheet = _read_table(data, self._options)
        self._lock = threading.RLock()
        self._training: Training | None = None
        self._lesson: Lesson | None = None
        self._shown: dict[str, tuple[int, bool, float]] = {}
        self._project = Project(self.path)
        try:
            self._store(sheet, random_state)
            self._learner = Learner(self._texts, self._order, self._read_lesson, random_state)
            if encoder := encoder or self._project.settings.get("encoder"):
                self.use_encoder(encoder)
        except BaseException:
            self._project.close()
            raise
        if background:
            self._learner.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the model and any training, and close the file."""
        self.cancel_training()
        self._learner.stop()
        with self._lock:
            self._project.close()

    def status(self) -> dict[str, Any]:
        """Return the `classes`, the numbers of labels, the latest `score`, and what is running."""
        with self._reading() as project:
            counts = project.count()
            return {
                "name": self._name,
                "step": project.step,
                "n_rows": len(self._sheet.corpus),
                "n_texts": len(self._rows),
                "n_labelled": len(project.labels),
                "n_skipped": len(self._read_lesson().skipped),
                "multilabel": project.multilabel,
                "classes": [
                    {"name": each.name, "description": each.description, "count": counts[number]}
                    | {"is_none": number == NONE}
                    for number, each in project.classes.items()
                ],
                "score": progress.measure(self._test_labels(), self._learner.test_answers),
                "model": dict(self._learner.status),
                "training": self._training and self._training.status,
            }

    def ask(self, test: bool = False, author: str = _AUTHOR) -> Card | None:
        """Return the row to label next, or None if there is none. With `test`, a test row.

        It is a dict with the `row`, its `title`, `text`, other `columns` and `labels`, the model's
        `guesses` as pairs of name and probability, `is_test`, and the project's latest `step`.
        """
        with self._reading() as project:
            now, lesson = time.monotonic(), self._read_lesson()
            leased = (
                r for a, (r, _, at) in self._shown.items() if a != author and now < at + _LEASE
            )
            closed = {*lesson.skipped, *leased}

            def first_open(rows: Any) -> int | None:
                is_open = (
                    r for r in rows if r not in closed and self._keys[r] not in project.labels
                )
                return next(is_open, None)

            row = first_open(lesson.reserved)
            is_due = progress.is_test_due(len(project.labels), lesson.n_test, project.n_since_test)
            if not (is_test := test or (is_due and row is not None)):
                if first_open(self._learner.queue) is None:
                    self._catch_up()
                closed.update(lesson.reserved)
                chosen = first_open(chain(self._learner.queue, self._order))
                row, is_test = (row, True) if chosen is None else (chosen, False)
            if row is None:
                return None
            self._shown[author] = row, is_test, now
            return self._cards([row])[0]

    def label(
        self,
        rows: Sequence[int],
        labels: str | Sequence[str],
        *,
        add: bool = False,
        instead_of: str | None = None,
        none_name: str = "None of these",
        since: int | None = None,
        author: str = _AUTHOR,
    ) -> int:
        """Give these rows a label, or several, and return how many texts got it.

        They replace all that a row had, or only the label `instead_of`. With `add`, a new name
        makes a class, which is also how to split one. An empty list says "none of these": with one
        label a row, that is a class, at first called `none_name`. A row that another author has
        labelled after the step `since` is left as it is.
        """
        names = list(
            dict.fromkeys(map(_check_name, [labels] if isinstance(labels, str) else labels))
        )
        with self._writing() as project:
            new = [name for name in names if name not in project.ids] if add else []
            edits = [ClassEdit(n, name) for n, name in enumerate(new, project.next_id)]
            if not names and none_name in project.ids and NONE not in project.classes:
                names = [none_name]
            elif not names and NONE not in project.classes:
                edits = [ClassEdit(NONE, _check_name(none_name))]
            ids = {edit.name: edit.id for edit in edits}
            classes = tuple(ids.get(name) or self._id(name) for name in names) or (NONE,)
            decisions = []
            for key in dict.fromkeys(map(self._key, rows)):
                last, had = project.decisions.get(key), project.labels.get(key, ())
                is_others = last and last.classes and last.author != author
                if last and is_others and since is not None and last.step > since:
                    continue
                kept = [n for n in had if n != self._id(instead_of)] if instead_of else []
                kind = "review" if had else "batch" if len(rows) > 1 else "single"
                kind = "test" if self._was_asked_as_test(key, author) else kind
                decisions.append(Decision(key, (*kept, *classes), kind))
            if decisions:
                project.add_step(author, edits, decisions)
            return len(decisions)

    def skip(self, row: int, author: str = _AUTHOR) -> None:
        """Leave a row without a label, and don't ask it again."""
        with self._writing() as project:
            if (key := self._key(row)) not in project.labels:
                kind = "test skipped" if self._was_asked_as_test(key, author) else "skipped"
                project.add_step(author, decisions=[Decision(key, (), kind)])

    def undo(self, author: str = _AUTHOR) -> list[Card] | None:
        """Take back the author's last step, and return its rows; or None if there was no step."""
        with self._writing() as project:
            undone = project.undo(author)
        with self._reading():
            present = [decision for decision in undone or () if decision.key in self._rows]
            for decision in present[:1]:
                is_test = decision.kind.startswith("test")
                self._shown[author] = self._rows[decision.key], is_test, time.monotonic()
            return None if undone is None else self._cards([self._rows[d.key] for d in present])

    def add_class(self, name: str, description: str = "", author: str = _AUTHOR) -> None:
        """Add a class. The model reads its description, or else its name."""
        with self._writing() as project:
            edit = ClassEdit(project.next_id, self._free_name(name), description.strip())
            project.add_step(author, [edit])

    def edit_class(
        self,
        name: str,
        new_name: str | None = None,
        description: str | None = None,
        author: str = _AUTHOR,
    ) -> None:
        """Rename a class, or describe it."""
        with self._writing() as project:
            old = project.classes[self._id(name)]
            name = name if new_name in (None, name) else self._free_name(new_name)
            description = old.description if description is None else description.strip()
            project.add_step(author, [ClassEdit(old.id, name, description)])

    def merge_classes(self, name: str, into: str, author: str = _AUTHOR) -> None:
        """Give all the rows of one class to another."""
        if name == into:
            raise ValueError(f"{name!r} cannot be merged into itself. Name another class.")
        with self._writing() as project:
            edit = ClassEdit(self._removable(name), None, merged_into=self._id(into))
            project.add_step(author, [edit])

    def delete_class(self, name: str, author: str = _AUTHOR) -> None:
        """Delete a class. Its rows lose that label."""
        with self._writing() as project:
            project.add_step(author, [ClassEdit(self._removable(name), None)])

    def groups(self, n: int | None = None) -> list[dict[str, Any]]:
        """Return the groups of like texts, the largest first. With `n`, regroup them into so many.

        Each has a `name`, `keywords`, `examples`, its `share` of the texts, and the `label` that
        most of its labelled rows have.
        """
        self._catch_up(groups=True)
        if not (grouping := self._learner.grouping) or grouping.clusterer is None:
            return []
        if n is not None:
            grouping.clusterer = grouping.clusterer.cut(n)
        found = []
        with self._reading() as project:
            for number, group in enumerate(grouping.clusterer.summary_.to_dict("records")):
                rows = grouping.members(number)
                votes = Counter(c for r in rows for c in project.labels.get(self._keys[r], ()))
                best = [c for c, n in votes.most_common(1) if 2 * n > votes.total() and n > 1]
                found.append(
                    {
                        "name": group["name"],
                        "keywords": list(group["keywords"]),
                        "examples": [t[:_LONGEST_CELL] for t in group["examples"][:_N_EXAMPLES]],
                        "share": len(rows) / len(grouping.rows),
                        "label": project.classes[best[0]].name if best else None,
                    }
                )
        return found

    def find_rows(
        self,
        search: str = "",
        *,
        row: int | None = None,
        label: str | None = None,
        skipped: bool = False,
        suspect: bool = False,
        like: str | None = None,
        group: int | None = None,
        without: Sequence[int] = (),
        n: int = 50,
    ) -> dict[str, Any]:
        """Return the first `n` `rows` that meet every condition, as `ask` does, and their `total`.

        They have the words of `search`, have the text of this `row`, have this `label`, were
        `skipped`, or are `suspect` of a wrong label, and then have a `suggested` one. Or they have
        no label yet, and are `like` a class or in a `group`, the most typical first. Test rows are
        never among the last three.
        """
        is_open = like is not None or group is not None
        if is_open or suspect:
            self._catch_up(groups=group is not None)
        words = normalize(search, lowercase=True).split()
        texts = self._searchable if words else []
        with self._reading() as project:
            lesson, labels, keys = self._read_lesson(), project.labels, self._keys
            suspects = self._find_suspects() if suspect else {}
            rows: Any = suspects if suspect else lesson.skipped if skipped else self._rows.values()
            if is_open:
                closed = {*lesson.skipped, *lesson.reserved}
                rows = self._rank_group(group) if like is None else self._rank_class(like)
                rows = [row for row in rows if row not in closed and keys[row] not in labels]
            if row is not None:
                key = self._key(row)
                rows = [other for other in rows if keys[other] == key]
            if label is not None:
                number = self._id(label)
                rows = [row for row in rows if number in labels.get(keys[row], ())]
            for word in words:
                rows = [row for row in rows if word in texts[row]]
            left_out = set(without)
            rows = [row for row in rows if row not in left_out]
            cards = self._cards(rows[:n])
            for card in cards if suspect else ():
                card["suggested"] = self._names(suspects[card["row"]])
            return {"rows": cards, "total": len(rows)}

    def explain(self, row: int, label: str) -> dict[str, list[tuple[int, int]]]:
        """Return the spans of a row's `title` and of its `text` that speak most for a class."""
        self._catch_up()
        with self._reading() as project:
            self._key(row)
            model, number = self._learner.model, project.ids.get(label, -1)
            is_blind = row in self._read_lesson().reserved
        is_known = model is not None and number in model.classes_.tolist() and not is_blind
        spans = model.explain(self._texts[row], number) if model and is_known else []
        start = len(self._texts[row]) - len(self._documents[row][1])
        return {
            "title": [(a, b) for a, b in spans if b <= start],
            "text": [(a - start, b - start) for a, b in spans if a >= start],
        }

    def use_encoder(self, encoder: Any = "auto") -> None:
        """Let the model read through a sentence encoder from now on. This may download it."""

        def remember(source: str) -> None:
            with self._writing() as project:
                project.set(encoder=source)

        self._learner.use_encoder(encoder, remember, wait=not self._background)

    def score(self) -> dict[str, Any] | None:
        """Return how the model does on the test, or None while that has under ten rows.

        It has the `accuracy`, its 95% interval from `low` to `high`, the number of `rows`, the
        `curve` of those figures against labels, the `weak_classes`, and `advice`: "test" for more
        test rows, "label" for more labels, or "stop".
        """
        self._catch_up(curve=True)
        with self._reading() as project:
            learner, labels = self._learner, self._read_lesson().labels
            names = {number: each.name for number, each in project.classes.items()}
            curve = learner.curve | {len(labels): learner.test_answers}
            return progress.report(self._test_labels(), curve, labels, names)

    def table(self) -> pd.DataFrame:
        """Return the table with every row labelled, and with `labelled_by` and `probability`.

        A label is by a "person", from the "file", or by the "model", which alone has a
        probability. The model labels nothing until two classes have rows.
        """
        self._learner.catch_up()
        with self._reading() as project:
            keys = self._keys[: len(self._sheet.corpus)]
            given = list(map(project.row_label, keys, self._labels_in_table))
            by_person = {key for key, decision in project.decisions.items() if decision.classes}
            is_ready = len(project.count()) > 1
        rows = [self._rows[key] for key, of in zip(keys, given, strict=True) if key and not of]
        answers = self._learner.predict(list(dict.fromkeys(rows))) if is_ready else {}
        added: list[tuple[Any, ...]] = []
        with self._reading() as project:
            for key, classes in zip(keys, given, strict=True):
                if classes:
                    source = "person" if key in by_person else "file"
                    added.append((project.name(classes), source, None))
                elif answer := answers.get(self._rows.get(key, -1)):
                    added.append((project.name(answer[0]), "model", round(answer[1], 4)))
                else:
                    added.append((None, None, None))
            names = project.settings["roles"]["label"]
        names = names + unused_names([SOURCE_COLUMN, "probability"], self._sheet.cells)
        table = self._sheet.cells.copy()
        table[names] = pd.DataFrame(added, columns=names, dtype=object)
        table.attrs = {"added": names, "label_separator": self._options.label_separator}
        return table

    def counts(self) -> pd.DataFrame:
        """Return how many rows of `table` each label has: by who gave it, and in `total`."""
        label, source, _ = (table := self.table()).attrs["added"]
        pairs = table[[label, source]].explode(label).dropna().itertuples(index=False)
        found = defaultdict[str, Counter[str]](Counter)
        for name, giver in pairs:
            found[name].update([giver, "total"])
        columns = ["person", "file", "model", "total"]
        rows = [[name, *(counts[column] for column in columns)] for name, counts in found.items()]
        counted = pd.DataFrame(rows, columns=["label", *columns])
        return counted.sort_values("total", ascending=False, kind="stable", ignore_index=True)

    def train(self, out: str | PathLike[str] | None = None, time_limit: float = 300) -> Any:
        """Tune a model for up to `time_limit` seconds, and export a small copy, into a new folder.

        None is a free name beside the project. Return the `folder`, and the size and test accuracy
        of the `model` and the `export`. In the `background` it returns at once; see `status`.
        """
        with self._reading() as project:
            if self._training and self._training.status["state"] == "running":
                raise ValueError("A model is being trained already. Wait for it, or cancel it.")
            if not time_limit > 0:
                raise ValueError(f"`time_limit=` must be more than 0 seconds; got {time_limit!r}.")
            if len(used := project.count()) < 2:
                raise ValueError("Training needs rows of at least two classes. Label some more.")
            out = Path(out) if out else free_name(self.path.with_name(f"{self.path.stem}-model"))
            if out.exists():
                raise ValueError(f"{out} is there already. Name a new folder.")
            described = [each for n, each in project.classes.items() if n in used and n != NONE]
            has_failed = (
                self._learner.status["encoder_error"] and not self._learner.status["encoder"]
            )
            self._training = training = Training(
                self.path.resolve(),
                out,
                time_limit,
                encoder=None if has_failed else project.settings.get("encoder"),
                descriptions={c.name: c.description for c in described if c.description} or None,
            )
        if not self._background and training.wait()["state"] == "failed":
            raise ValueError(training.status["error"])
        return training.status

    def cancel_training(self) -> None:
        """Stop any training, and leave nothing of it."""
        if self._training:
            self._training.cancel()

    def _store(self, sheet: Sheet, seed: int) -> None:
        """Put the table in the project, and number its rows, and then those that it has lost."""
        corpus, roles, project = sheet.corpus, sheet.cells.attrs["roles"], self._project
        documents = corpus.reindex(columns=["title", "text"], fill_value="")
        self._texts = check_texts(corpus.filter(["title", "text"]))
        self._keys: list[int] = (same_text_keys(self._texts) >> np.uint64(1)).tolist()
        self._labels_in_table = [
            None if label == "" else label if isinstance(label, list) else [label]
            for label in corpus["label"]
        ]
        # Flags, levels, numbers and structures stay as they are, beside a new column of names.
        own = sheet.cells[roles["label"]].to_numpy().ravel()
        is_plain = len(roles["label"]) == 1 and not self._options.class_names
        is_plain = is_plain and not any(isinstance(cell, dict) for cell in own)
        named = self._options.named().get("label", []) if not roles["label"] else []
        label = roles["label"] if is_plain else unused_names(named[:1] or ["label"], sheet.cells)
        with project.writing():
            if "test_order" not in project.settings:
                project.set(test_order=int(np.random.default_rng(seed).integers(2**63)))
            project.store_table(
                self._keys,
                sheet.cells.to_numpy(object).tolist(),
                self._labels_in_table,
                columns=list(sheet.cells),
                roles={"text": roles["text"], "title": roles["title"], "label": label},
                multilabel=bool(self._options.label_separator)
                or list in map(type, corpus["label"]),
            )
        self._documents = documents.to_numpy(object).tolist()
        for key, *cells in project.removed_rows():
            self._keys.append(key)
            self._documents.append(list(map(cell_text, cells)))
            self._texts.append("\n".join(filter(None, self._documents[-1])))
        self._rows: dict[int, int] = {}
        for row, key in enumerate(self._keys):
            if key:
                self._rows.setdefault(key, row)
        self._order = np.random.default_rng(seed).permutation(list(self._rows.values())).tolist()
        hidden = {*chain(*roles.values()), GUESS_COLUMN, TEST_COLUMN} - {*roles.get("extra", [])}
        self._columns = {n: cells.tolist() for n, cells in sheet.cells.items() if n not in hidden}

    @contextmanager
    def _reading(self) -> Iterator[Project]:
        with self._lock:
            if self._project.refresh():
                self._changed()
            yield self._project

    @contextmanager
    def _writing(self) -> Iterator[Project]:
        with self._lock:
            try:
                with self._project.writing():
                    yield self._project
            finally:
                self._changed()

    def _changed(self) -> None:
        self._lesson = None
        self._learner.wake()

    def _catch_up(self, groups: bool = False, curve: bool = False) -> None:
        """In the background, the answer is the latest that there is."""
        if not self._background:
            self._learner.catch_up()
            if groups:
                self._learner.find_groups()
            while curve and self._learner.extend_curve():
                pass

    def _read_lesson(self) -> Lesson:
        with self._lock:
            if self._lesson is None:
                self._lesson = self._make_lesson(self._project)
            return self._lesson

    def _make_lesson(self, project: Project) -> Lesson:
        rows, (test, waiting) = self._rows, project.split_test()
        labels = project.labels.copy()
        for key in test:
            del labels[key]
        classes = [c for n, c in project.classes.items() if n != NONE or not project.multilabel]
        meanings = {
            c.id: "other" if c.id == NONE else str(c.description or c.name) for c in classes
        }
        skipped = [rows[key] for key in project.skipped if key in rows]
        reserved = [rows[key] for key in test + waiting if key in rows]
        return Lesson(labels, rows, meanings, project.multilabel, skipped, reserved, len(test))

    def _test_labels(self) -> dict[int, tuple[int, ...]]:
        lesson, labels = self._read_lesson(), self._project.labels
        found = {row: labels.get(self._keys[row]) for row in lesson.reserved[: lesson.n_test]}
        none = (NONE,) if lesson.multilabel else None
        return {row: () if of == none else of for row, of in found.items() if of}

    def _was_asked_as_test(self, key: int, author: str) -> bool:
        row, is_test, _ = self._shown.get(author, (0, False, 0))
        return is_test and self._keys[row] == key and key not in self._project.labels

    def _cards(self, rows: list[int]) -> list[Card]:
        project, model, cards = self._project, self._learner.model, []
        reserved = set(self._read_lesson().reserved)
        for row in rows:
            guesses = [] if model is None or row in reserved else model.guess(row)
            guesses = [(n, share) for n, share in guesses if n in project.classes][:_N_GUESSES]
            is_in_table, (title, text) = row < len(self._sheet.corpus), self._documents[row]
            cells = {n: cell_text(of[row]) for n, of in self._columns.items() if is_in_table}
            cards.append(
                {
                    "row": row,
                    "title": title[:_LONGEST_TEXT],
                    "text": text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT),
                    "columns": {name: cell[:_LONGEST_CELL] for name, cell in cells.items() if cell},
                    "labels": self._names(project.labels.get(self._keys[row], ())),
                    "guesses": [(project.classes[n].name, share) for n, share in guesses],
                    "is_test": row in reserved,
                    "step": project.step,
                }
            )
        return cards

    def _find_suspects(self) -> dict[int, tuple[int, ...]]:
        """But for those that the person has looked at twice, and any that the model lags behind."""
        project, model, labels = self._project, self._learner.model, self._read_lesson().labels
        checked = {self._rows.get(k) for k, d in project.decisions.items() if d.kind == "review"}
        return {
            row: classes
            for row, classes in (model.suspects() if model else {}).items()
            if row not in checked
            and labels.get(row, classes) != classes
            and project.classes.keys() >= set(classes)
        }

    def _rank_class(self, name: str) -> list[int]:
        number, model, sample = self._id(name), self._learner.model, self._learner.sample
        if model is not None and number in model.classes_:
            return model.rank(number)
        if sample is None:
            return []
        rows = [row for row, of in self._read_lesson().labels.items() if number in of]
        each = self._project.classes[number]
        return sample.nearest(rows) if rows else sample.matching(f"{each.name} {each.description}")

    def _rank_group(self, group: int | None) -> list[int]:
        if not (grouping := self._learner.grouping) or grouping.clusterer is None:
            return []
        members = set(grouping.members(group))
        return [row for row in grouping.sample.nearest(members) if row in members]

    @cached_property
    def _searchable(self) -> list[str]:
        return [normalize(text, lowercase=True) for text in self._texts]

    def _names(self, classes: Sequence[int]) -> list[Any]:
        return [self._project.classes[n].name for n in classes if n in self._project.classes]

    def _key(self, row: int) -> int:
        if not (is_count(row, minimum=0) and row < len(self._keys) and self._keys[row]):
            raise ValueError(f"No row {row!r} has a text. Rows are positions, counted from 0.")
        return self._keys[row]

    def _id(self, name: str) -> int:
        if name not in self._project.ids:
            raise ValueError(f"There is no class {name!r}. Add it, or see if it has been renamed.")
        return self._project.ids[name]

    def _free_name(self, name: Any) -> str:
        if (name := _check_name(name)) in self._project.ids:
            raise ValueError(
                f"There is a class {name!r} already. Merge them, or choose another name."
            )
        return name

    def _removable(self, name: str) -> int:
        if (number := self._id(name)) == NONE:
            raise ValueError(f"{name!r} is for the rows of no class. Give its rows other labels.")
        return number


def _check_name(name: Any) -> str:
    if not (isinstance(name, str) and name.strip()):
        raise ValueError(f"A class's name must be a text that is not blank; got {name!r}.")
    return name.strip().encode(errors="replace").decode()


def _project_path(data: Any, project: Any) -> Path:
    if isinstance(data, str | PathLike) and is_project(Path(data)):
        raise ValueError(
            f"{data} is a project. Give the table that it was made from, and if that has another "
            "name or folder, this file as `project=`."
        )
    if project is None:
        if not isinstance(data, str | PathLike):
            raise ValueError(
                "Name a file to keep the labels in, such as `project='labels.sktext'`."
            )
        source = Path(data) if Path(data).stem not in ("", "..") else Path(data).resolve()
        project = source.with_name(Path(source.name.removesuffix(".gz")).stem + SUFFIX)
    if is_inside(project, data):
        raise ValueError(
            f"The project {project} would change {data}. Name another with `project=`."
        )
    return Path(project)


def _read_table(data: Any, options: ReadOptions) -> Sheet:
    options, name = replace(options, labelled=False, partly_labelled=True), source_name(data)
    sheet = read_sheet(as_table(data), options, whole=True, n_rows=MOST_ROWS + 1)
    if len(sheet.corpus) > MOST_ROWS:
        raise ValueError(
            f"{name} has more than {MOST_ROWS:,} rows, the most that can be labelled. Label a "
            "random sample of it, and give the rest to the trained model with sktext predict."
        )
    check_has_text(sheet.corpus, data)
    inform(f"Read {len(sheet.corpus):,} rows from {name} ({sheet.corpus.attrs['columns']}).")
    sheet = sheet.with_names()
    # In a table that sktext has labelled, a model's labels must not be learnt or tested on.
    if (is_guess := np.asarray(sheet.is_model_labelled())).any():
        inform(f"Model-labelled rows: {is_guess.sum():,}. They are taken as unlabelled.")
        sheet.corpus.loc[is_guess, "label"] = ""
        cells = sheet.cells.drop(columns=[SOURCE_COLUMN, "probability"], errors="ignore")
        sheet = sheet._replace(cells=cells)
    return sheet
