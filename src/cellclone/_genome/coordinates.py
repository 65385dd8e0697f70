"""Chromosome names, and the order of features along the genome."""

import re

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

_LAST = {"X": 1, "Y": 2, "MT": 3}


def _refseq_names() -> dict[str, str]:
    """Name RefSeq's accessions, which run in karyotype order, for human, T2T-CHM13 and mouse chromosomes."""
    names = {"NC_012920": "MT", "NC_001807": "MT", "NC_005089": "MT"}
    for first, n_autosomes in ((1, 22), (60925, 22), (67, 19)):
        for number, name in enumerate([*range(1, n_autosomes + 1), "X", "Y"], first):
            names[f"NC_{number:06}"] = str(name)
    return names


_REFSEQ = _refseq_names()


def _chromosome_name(spelling: object) -> str:
    name = re.sub(r"^chr(om(osome)?)?[_ ]?", "", str(spelling).strip(), flags=re.IGNORECASE)
    if number := re.fullmatch(r"0*(\d+)(\.0)?", name):
        return number[1]
    if (accession := name.partition(".")[0]) in _REFSEQ:
        return _REFSEQ[accession]
    return {"X": "X", "Y": "Y", "Z": "Z", "W": "W", "M": "MT", "MT": "MT"}.get(name.upper(), name)


def _karyotype_rank(name: str) -> tuple[float, int, str]:
    number = re.fullmatch(r"(\d+)[A-Za-z]?", name)
    return (int(number[1]) if number else np.inf, _LAST.get(name, 4), name)


def chromosomes(spellings: ArrayLike) -> pd.Categorical:
    """Return chromosome names without a "chr" prefix, with the categories in genome order."""
    codes, distinct = pd.factorize(pd.Series(spellings))
    names = [_chromosome_name(spelling) for spelling in distinct]
    ordered = pd.Index(sorted(set(names), key=_karyotype_rank), dtype=object)
    return pd.Categorical.from_codes(np.append(ordered.get_indexer(names), -1)[codes], list(ordered))


def coordinates(var: pd.DataFrame) -> pd.DataFrame | None:
    """Return `chromosome`, `start` and `end` in the order of `var`, or `None` if no feature has a place.

    Features without a place have a missing chromosome and a start and end of 0.
    """
    column = next((name for name in ("chromosome", "chr", "chrom") if name in var), None)
    if column is None or "start" not in var or "end" not in var:
        return None
    ends = var[["start", "end"]].apply(pd.to_numeric, errors="coerce").astype(float)
    placed = (ends.notna().all(axis=1) & var[column].notna()).to_numpy()
    if not placed.any():
        return None
    start, end = np.where(placed, ends.to_numpy().T, 0).astype(np.int64)
    names = chromosomes(var[column].astype(object).where(placed).to_numpy())
    return pd.DataFrame({"chromosome": names, "start": start, "end": end}, index=var.index)


def genome_order(places: pd.DataFrame) -> NDArray[np.intp]:
    """Return the permutation that sorts the rows of `coordinates`; features without a place come last."""
    codes = places["chromosome"].cat.codes.to_numpy().astype(np.int64)
    return np.lexsort((places["end"], places["start"], np.where(codes < 0, codes.max() + 1, codes)))
