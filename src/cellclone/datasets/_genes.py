"""Gene positions from Ensembl, as the annotables package publishes them."""

import warnings
from functools import cache
from pathlib import Path

import pandas as pd

from .._genome.builds import build_name
from .._genome.coordinates import chromosomes, genome_order
from ._cache import fetch

# The file named after GRCm38 holds the coordinates of GRCm39.
_FILES = {"hg19": "grch37", "hg38": "grch38", "mm10": "grcm38", "mm39": "grcm38"}
_COLUMNS = {"ensgene": "gene_id", "symbol": "symbol", "chr": "chromosome", "start": "start", "end": "end"}


def genes(genome: str) -> pd.DataFrame:
    """Load the positions of Ensembl's genes, for :func:`~cellclone.pp.annotate_genes`.

    The file (about 1 MB, from Stephen Turner's annotables) is downloaded once, as for :func:`sa501`.

    Parameters
    ----------
    genome
        "hg19", "hg38", "mm10" or "mm39", or another name of these such as "GRCh38". The mouse's positions are those of
        mm39 in both cases, with a warning for "mm10". They serve `tl.infer_clones`, which needs only the genes' order,
        but not bins on mm10.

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
    if build == "mm10":
        warnings.warn(
            "These positions are on mm39. They serve `tl.infer_clones`; for copy-number bins on mm10, use a GTF file.",
            stacklevel=2,
        )
    return _read(fetch(f"{_FILES[str(build)]}.rda")).copy()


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
