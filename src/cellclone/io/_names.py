"""What the names along one side of a wide table say about it."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

_POSITION = r"\d(?:\.\d+)?e[+.]\d\d|\d{1,3}(?:,\d{3})+|\d{1,10}"
_CHROMOSOME = r"chr[\w.]+?|\d{1,2}[a-z]?|[XYZW]|MT?"
# R puts an X before a name that starts with a digit, and turns punctuation into points.
_LOCUS = re.compile(
    rf"(?:X(?=\d))?(?P<chromosome>{_CHROMOSOME}|[^:\s]+(?=:))\s*[:_.-]\s*(?P<start>{_POSITION})"
    rf"(?:(?: ?[:_.\u2013-] ?|\.\.| )(?P<end>{_POSITION}))?",
    re.IGNORECASE,
)
# A cell's name could have this form too, so it counts only among names that are surely bins.
_CONTIG_LOCUS = re.compile(rf"(?P<chromosome>\S+)_(?P<start>{_POSITION})[_-](?P<end>{_POSITION})")
BARCODE = r"[ACGT]{8,}"
_CELL_NAME = re.compile(rf"{BARCODE}|(?i:cell)|R\d\d[-_.]C\d\d|^[SED]RR\d")
_FEATURE_NAME = re.compile(r"(?i:bin|gene|seg|region|window)[a-z]*[ _.-]?\d+|ENS[A-Z]*G\d+.*")


def _position(text: str | None) -> float:
    return np.nan if text is None else float(text.lower().replace(",", "").replace("e.", "e"))


def _locus(name: str, any_contig: bool) -> tuple[str | None, float, float]:
    match = _LOCUS.fullmatch(name) or (_CONTIG_LOCUS.fullmatch(name) if any_contig else None)
    # Two numbers alone, as in "1_12" or "plate:12", are more often the name of a cell.
    if match is None or not (match["end"] or name.lower().startswith("chr") or re.match(r"\w\w?:", name)):
        return None, np.nan, np.nan
    return match["chromosome"], _position(match["start"]), _position(match["end"])


def loci(names: Sequence[str], any_contig: bool = True) -> pd.DataFrame:
    """Read names such as "1_1_500000" and "chr1:1-500,000" as `chromosome`, `start` and `end`; others are missing."""
    return pd.DataFrame([_locus(name, any_contig) for name in names], columns=["chromosome", "start", "end"])


def largest_position(names: Sequence[str]) -> float:
    """Return the largest position, from 1, in names that are mostly loci, and otherwise 0."""
    found = loci(names, any_contig=False)
    if 2 * found["start"].count() <= len(names):
        return 0.0
    return float(found[["start", "end"]].max(axis=None)) + 1


def cell_likeness(names: Sequence[str]) -> int:
    """Return 1 for names of cells, -1 for names of genes or bins, and 0 if they could be either."""
    if 2 * sum(bool(_FEATURE_NAME.fullmatch(name)) for name in names) > len(names):
        return -1
    if 2 * sum(bool(_CELL_NAME.search(name)) for name in names) > len(names):
        return 1
    # Cells are numbered within a few samples or rows of a plate, whereas gene symbols have many stems.
    stems = {match[0] for name in names if len(name) < 16 and (match := re.match("[A-Z][A-Za-z]+", name))}
    return -1 if len(stems) > 2 and 3 * len(stems) > len(names) else 0
