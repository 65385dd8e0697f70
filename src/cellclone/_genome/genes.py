"""Match genes to a table of positions, and to copy-number bins."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .gene_names import unversioned

OUTCOMES = ["placed", "not found", "ambiguous", "unplaced contig"]
# Rows of one name that lie further apart than this are different loci, not transcripts of one gene.
_LARGEST_SPREAD = 1_000_000
# Callers filter out short stretches, whose copy number is almost always that of the bin beside them.
LONGEST_GAP = 1_000_000
_ORDINARY = r"\d{1,2}[A-Za-z]?|[IVX]+|[XYZW]|MT"


def _loci(positions: pd.DataFrame, keys: pd.Series) -> pd.DataFrame:
    """Reduce the rows of each key to one locus, with its outcome."""
    rows = positions.assign(key=keys.to_numpy(), chromosome=positions["chromosome"].astype(object))
    rows = rows[rows["key"] != ""]
    # A chromosome outranks patches and scaffolds, and X outranks the pseudoautosomal copy on Y.
    ordinary = rows["chromosome"].str.fullmatch(_ORDINARY).astype(bool)
    on_x = rows["key"].isin(rows["key"][rows["chromosome"] == "X"])
    rank = np.where(ordinary, on_x & (rows["chromosome"] == "Y"), 2)
    rows = rows.assign(rank=rank)
    loci = (
        rows[rank == rows.groupby("key")["rank"].transform("min")]
        .groupby("key")
        .agg(
            chromosome=("chromosome", "first"),
            start=("start", "min"),
            end=("end", "max"),
            n_chromosomes=("chromosome", "nunique"),
            last_start=("start", "max"),
            first_end=("end", "min"),
            rank=("rank", "min"),
        )
    )
    scattered = (loci["n_chromosomes"] > 1) | (loci["last_start"] - loci["first_end"] > _LARGEST_SPREAD)
    # A genome that is all scaffolds has nothing better to offer.
    aside = (loci["rank"] == 2) & (ordinary.mean() > 0.5)
    outcome = np.select([aside, scattered], ["unplaced contig", "ambiguous"], "placed")
    return loci[["chromosome", "start", "end"]].assign(outcome=outcome)


def place_genes(names: Sequence[pd.Series], positions: pd.DataFrame) -> pd.DataFrame:
    """Return the `chromosome`, `start`, `end` and `outcome` of genes, each of which goes by several `names`.

    `positions` has `id`, `symbol`, `chromosome`, `start` and `end`, with "" for a missing name. An id is tried first,
    without its version, then the symbol, and then the symbol in any letter case.
    """
    found = pd.DataFrame(
        {"chromosome": None, "start": np.nan, "end": np.nan, "outcome": "not found"}, range(len(names[0]))
    )
    for column, spell in (
        ("id", lambda texts: unversioned(texts.str.upper())),
        ("symbol", unversioned),
        ("symbol", lambda texts: texts.str.upper()),
    ):
        if not (positions[column] != "").any():
            continue
        loci = _loci(positions, spell(positions[column]))
        for texts in names:
            rows = loci.index.get_indexer(spell(texts.str.strip()))
            new = (rows >= 0) & (found["outcome"] != "placed").to_numpy()
            for field in found:
                found.loc[new, field] = loci[field].to_numpy()[rows[new]]
    found.loc[found["outcome"] != "placed", ["chromosome", "start", "end"]] = np.nan
    return found


def _intervals(places: pd.DataFrame) -> pd.DataFrame:
    """Convert placed rows to bioframe's half-open intervals, with the position of each."""
    rows = np.flatnonzero(places["chromosome"].notna())
    ends = np.sort(places[["start", "end"]].to_numpy()[rows], axis=1)
    names = places["chromosome"].to_numpy(object)[rows]
    return pd.DataFrame(
        {"chrom": pd.Series(names, dtype=object), "start": ends[:, 0] - 1, "end": ends[:, 1], "row": rows}
    )


def gene_bins(genes: pd.DataFrame, bins: pd.DataFrame) -> NDArray[np.intp]:
    """Return the position of the bin that covers most of each gene, else of the nearest within 1 Mb, else -1."""
    import bioframe

    result = np.full(len(genes), -1)
    wanted, offered = _intervals(genes), _intervals(bins)
    wanted = wanted[wanted["chrom"].isin(offered["chrom"])]
    if not len(wanted):
        return result
    pairs = bioframe.overlap(wanted, offered, how="inner")
    # Where bins are themselves genes they overlap, and the tightest one is the gene's own.
    pairs = pairs.assign(
        shared=np.minimum(pairs["end"], pairs["end_"]) - np.maximum(pairs["start"], pairs["start_"]),
        length=pairs["end_"] - pairs["start_"],
    )
    best = pairs.sort_values(["shared", "length", "start_"], ascending=[False, True, True]).drop_duplicates("row")
    result[best["row"].to_numpy(np.intp)] = best["row_"].to_numpy(np.intp)
    if len(outside := wanted[result[wanted["row"]] < 0].reset_index(drop=True)):
        near = bioframe.closest(outside, offered).dropna(subset="distance").query(f"distance <= {LONGEST_GAP}")
        result[near["row"].to_numpy(np.intp)] = near["row_"].to_numpy(np.intp)
    return result
