"""Which format a file is in. One that cannot be read is named, and not taken for text."""

import re
from pathlib import Path

_ALIASES = {
    ".xlsm": ".xlsx",
    ".pq": ".parquet",
    ".feather": ".arrow",
    ".ipc": ".arrow",
    ".arrows": ".arrow",
}
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".xlsx", ".parquet", ".arrow")
# Each with its suffixes, and how its files begin where that is unlike any text.
_UNREAD = {
    "an ARFF file": (
        ".arff",
        rb"(?:\s|%[^\n]*\n)*(?i:@relation\s[^\n]*\n(?:\s|%[^\n]*\n)*@attribute\s)",
    ),
    "an old or locked Office file": (".xls .doc", rb"\xd0\xcf\x11\xe0"),
    "a document": (".xlsb .ods .numbers .docx .odt .rtf", rb"\{\\rtf1"),
    "a PDF": (".pdf", rb"%PDF-\d"),
    "an archive": (
        ".zip .rar .7z .tar .tgz .bz2 .xz .zst",
        rb"PK\x03\x04|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    ),
    "XML or HTML": (".xml .html .htm", rb"<\?xml "),
    "a pickle": (".joblib .pkl .pickle", rb"\x80[\x04\x05]\x95"),
    "a database": (".sqlite .db .duckdb", rb"SQLite format 3\0"),
    "a statistics package's file": (".sav .dta .rds .rdata .sas7bdat", rb"\$FL[23]@"),
    "an Avro, ORC, HDF5 or spaCy file": (".avro .orc .h5 .hdf5 .spacy", rb"Obj\x01|\x89HDF"),
}
UNREAD_FORMATS = [suffix for suffixes, _ in _UNREAD.values() for suffix in suffixes.split()]


def suffix_of(path: Path) -> str:
    suffix = Path(re.sub(r"\.gz$|(?<=\.parquet)\.(gzip|snappy)$", "", path.name.lower())).suffix
    return _ALIASES.get(suffix, suffix)


def find_format(path: Path) -> str:
    """The suffix to read a file by."""
    if (suffix := suffix_of(path)) in (".xlsx", ".parquet", ".arrow"):
        return suffix
    start = b""
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            start = file.read(1 << 16).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PAR1\x15"):
        return ".parquet"
    if start.startswith((b"ARROW1\0", b"\xff\xff\xff\xff")):
        return ".arrow"
    named = [kind for kind, (suffixes, _) in _UNREAD.items() if suffix in suffixes.split()]
    if found := named or [kind for kind, (_, mark) in _UNREAD.items() if re.match(mark, start)]:
        remedy = "Unpack it, or save" if found[0] == "an archive" else "Save"
        raise ValueError(
            f"{path} is {found[0]}, which cannot be read. {remedy} its table as CSV, xlsx, JSON "
            "Lines or Parquet, with a name that ends so."
        )
    return suffix
