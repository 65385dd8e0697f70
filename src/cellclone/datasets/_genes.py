"""Gene positions from Ensembl, as the annotables package publishes them."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from .._genome.builds import build_name
from .._genome.coordinates import chromosomes, genome_order
from .._genome.grids import to_axis
from ._cache import fetch

# The file named after GRCm38 holds the coordinates of GRCm39 (stephenturner/annotables#25).
_FILES = {"hg19": "grch37", "hg38": "grch38", "mm10": "grcm38", "mm39": "grcm38"}
_COLUMNS = {"ensgene": "gene_id", "symbol": "symbol", "chr": "chromosome", "start": "start", "end": "end"}
SHIFTS = Path(__file__).with_name("mm39_to_mm10.csv")


def genes(genome: str) -> pd.DataFrame:
    """Load the positions of Ensembl's genes, for :func:`~cellclone.pp.annotate_genes`.

    The file (about 1 MB, from Stephen Turner's annotables) is downloaded once, as for :func:`sa501`.

    Parameters
    ----------
    genome
        "hg19", "hg38", "mm10" or "mm39", or another name of these such as "GRCh38". The positions on mm10 are moved
        from those on mm39, and a few genes that lie where the two builds differ are left out.

    Returns
    -------
    A row for each gene on a chromosome, in genome order: `gene_id`, `symbol` (empty if it has none), `chromosome`,
    `start` and `end` (1-based and inclusive), and `biotype`.

    Examples
    --------
    >>> import cellclone as cc
    >>> positions = cc.datasets.genes("hg19")
    >>> positions.query("symbol == 'TP53'")[["chromosome", "start", "end"]].to_numpy().tolist()
    [['17', 7565097, 7590856]]
    """
    if (build := build_name(genome)) not in _FILES:
        raise ValueError(
            f"`genome` must be one of {list(_FILES)}, not {genome!r}. For another genome, give its GTF file to "
            "`cc.pp.annotate_genes`."
        )
    table = _read(fetch(f"{_FILES[str(build)]}.rda")).copy()
    return shifted(table, pd.read_csv(SHIFTS, dtype={"chromosome": str})) if build == "mm10" else table


def shifted(table: pd.DataFrame, stretches: pd.DataFrame) -> pd.DataFrame:
    """Move each gene by the `shift` of the stretch that it starts in, and drop the others. Both are in genome order."""
    names = table["chromosome"].cat.categories
    first, last = to_axis(stretches, names)
    starts, _ = to_axis(table, names)
    stretch = np.searchsorted(first, starts, side="right") - 1
    shifts = stretches["shift"].to_numpy()[stretch]
    table = table.assign(start=table["start"] + shifts, end=table["end"] + shifts)
    table = table[(stretch >= 0) & (starts <= last[stretch])]
    return table.iloc[genome_order(table)].reset_index(drop=True)


@cache
def _read(path: Path) -> pd.DataFrame:
    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # A tibble is read as a data frame.
        table = rdata.read_rda(path)[path.stem].rename(columns=str)
    # A gene has a row for each of its Entrez ids.
    table = table[[*_COLUMNS, "biotype"]].rename(columns=_COLUMNS).drop_duplicates("gene_id").fillna({"symbol": ""})
    table = table[table["chromosome"].str.fullmatch(r"\d+|X|Y|MT")]
    table = table.astype({"gene_id": object, "symbol": object, "start": "int64", "end": "int64", "biotype": "category"})
    table = table.assign(chromosome=chromosomes(table["chromosome"].to_numpy(object)))
    return table.iloc[genome_order(table)].reset_index(drop=True)
