"""How tables spell column names, numbers and missing values."""

import re
from collections.abc import Sequence

CHROMOSOME = ("chromosome", "chr", "chrom", "seqnames", "seqname", "chromosome_name", "contig")
START = ("start", "chrom_start", "start_position", "start_pos", "bin_start", "loc_start")
END = ("end", "chrom_end", "end_position", "end_pos", "bin_end", "loc_end", "stop")

MISSING = ["", " ", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "None", "<NA>", "."]
_LOOKS_NUMERIC = re.compile(r"[+-]?\.?\d[\d.,\s]*([eE][+-]?\d+)?")


def looks_numeric(text: str) -> bool:
    """Tell whether a field is a number or a missing number, in any common spelling."""
    return _LOOKS_NUMERIC.fullmatch(text) is not None or (text != "" and text in MISSING)


def counts_upwards(fields: Sequence[str], at_least: int = 6) -> bool:
    """Tell whether fields number rows or columns: 0, 1, 2 or 1, 2, 3 and so on."""
    return len(fields) >= at_least and any(
        all(text == str(n) for n, text in enumerate(fields, first)) for first in (0, 1)
    )
