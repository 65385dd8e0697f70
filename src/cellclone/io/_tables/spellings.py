"""How tables spell column names, numbers and missing values."""

import re
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

CHROMOSOME = ("chromosome", "chr", "chrom", "seqnames", "seqname", "chromosome_name", "contig")
START = ("start", "chrom_start", "start_position", "start_pos", "bin_start", "loc_start")
END = ("end", "chrom_end", "end_position", "end_pos", "bin_end", "loc_end", "stop")

# These are missing among numbers only. As a name or a label, "None" or "nan" is text.
MISSING = ["", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>", "."]

_ANY_NUMBER = re.compile(r"[+-]?\.?\d[\d.,\s]*([eE][+-]?\d+)?")
# Spellings with one reading, such as "0,5", "1,25" and "1.000.000". "1,234" and "1.234" have two.
_SHOWS_DECIMAL_MARK = {
    ",": r"^[+-]?(0,\d|\d{4,},\d|[\d.\pZ]+,(\d{1,2}|\d{4,})([eE]|$)|\d{1,3}(\.\d{3}){2,}$|\d{1,3}(\.\d{3})+,\d)",
    ".": r"^[+-]?(0\.\d|\d{4,}\.\d|[\d,\pZ]+\.(\d{1,2}|\d{4,})([eE]|$)|\d{1,3}(,\d{3}){2,}$|\d{1,3}(,\d{3})+\.\d)",
}


def is_number(text: str) -> bool:
    """Tell whether a field is a number, in any common spelling."""
    return _ANY_NUMBER.fullmatch(text) is not None


def counts_upwards(fields: Sequence[str], at_least: int = 6) -> bool:
    """Tell whether fields number rows or columns: 0, 1, 2 or 1, 2, 3 and so on."""
    if len(fields) < at_least or fields[0] not in ("0", "1"):
        return False
    return all(text == str(number) for number, text in enumerate(fields, int(fields[0])))


def name_keys(names: pd.Index) -> pd.Index:
    """Reduce names so that those typed in another case or width, or with a full stop, are equal."""
    return names.astype(object).str.normalize("NFKC").str.casefold().str.rstrip(".")


def decimal_mark(texts: pa.ChunkedArray) -> str | None:
    """Return the decimal mark that these numbers show, or `None` if they show neither or both."""
    shown = [
        mark for mark, form in _SHOWS_DECIMAL_MARK.items() if pc.any(pc.match_substring_regex(texts, form)).as_py()
    ]
    return shown[0] if len(shown) == 1 else None


def plain_numbers(texts: pa.ChunkedArray, decimal: str | None) -> pa.ChunkedArray:
    """Respell numbers with a decimal point, and without marks between thousands. An unknown `decimal` leaves commas."""
    thousands = {",": r"[.\pZ]", ".": r"[,\pZ]", None: r"\pZ"}[decimal]
    decimal = decimal or "."
    is_grouped = pc.match_substring_regex(texts, rf"^[+-]?[1-9]\d{{0,2}}({thousands}\d{{3}})+([{decimal}]\d+)?$")
    texts = pc.if_else(is_grouped, pc.replace_substring_regex(texts, thousands, ""), texts)
    return pc.replace_substring(texts, decimal, ".")
