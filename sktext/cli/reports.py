"""What evaluate and compare tell a report about their data."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sktext.cli.corpora import has_levels, level_separator
from sktext.cli.hints import name_columns, spell_columns, spell_options
from sktext.cli.output import check_out
from sktext.datasets.tables import ReadOptions


@dataclass(frozen=True)
class ReportRequest:
    path: Path | None
    language: str | None
    id_column: str | None

    def check(self, inputs: list[object], overwrite: bool) -> None:
        if self.path is None:
            if self.language or self.id_column:
                raise ValueError("--language and --id-column are for a report. Add --report FILE.")
            return
        from sktext.evaluation.report.page import check_report_extra
        from sktext.evaluation.report.wording import Wording

        check_report_extra()
        Wording(self.language or "en")
        check_out(self.path, "report", inputs, overwrite)

    def context(
        self, sheet: Any, data: Path, reading: ReadOptions, model: Any, file: Path | None = None
    ) -> Any:
        """A report is passed on, so it names files without their folders."""
        from sktext.evaluation.report.page import Context
        from sktext.evaluation.report.wording import Wording

        separator = level_separator(sheet.corpus, reading)
        return Context(
            Wording(self.language or "en"),
            source=data.name or data.resolve().name,
            ids=self._ids(sheet),
            model_file=None if file is None else file.name,
            level_separator=separator
            if has_levels(sheet.corpus["label"], separator or "")
            else None,
            reading_options=_spell_reading(sheet, reading),
            column_options=spell_options(
                extra_column=spell_columns(model, sheet.corpus.attrs["roles"])
            ),
        )

    def _ids(self, sheet: Any) -> Any:
        """Failing a column of them, where each row stands in the file, as in "line 7"."""
        from sktext.evaluation.report.page import find_ids

        ids = find_ids(sheet.cells) if self.id_column is None else sheet.column(self.id_column)
        return sheet.numbers() if ids is None else ids


def _spell_reading(sheet: Any, reading: ReadOptions) -> str:
    """The options with which any command reads this file, with no model to remember its columns."""
    roles = sheet.corpus.attrs["roles"]
    recalled = {
        role: names
        for role, names in roles.items()
        if reading.remembered.get(role) and names != [role]
    }
    names = reading.class_names and Path(str(reading.class_names)).name
    return spell_options(
        replace(name_columns(reading, recalled), extra_column=None, class_names=names)
    )
