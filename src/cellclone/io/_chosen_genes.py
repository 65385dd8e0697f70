"""Find the genes that a user names, or else the well-known cancer genes."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._data.clones import Clones
from .._data.modalities import modalities
from .._data.options import as_list
from .._genome.builds import check_same_genome
from .._genome.cancer_genes import cancer_genes
from .._genome.coordinates import chromosomes, coordinates
from .._genome.gene_names import as_texts, gene_names, match_genes
from .._genome.genes import place_genes
from ._gene_positions import read_gene_positions
from ._tables import StrPath

Genes: TypeAlias = Sequence[str] | pd.DataFrame | StrPath | None


def _from_positions(source: pd.DataFrame | StrPath, clones: Clones) -> pd.DataFrame:
    table = read_gene_positions(source)
    names = pd.Series(table["symbol"].where(table["symbol"] != "", table["id"]).unique(), dtype=object)
    places = coordinates(place_genes([names], table).set_axis(names))
    if places is None:
        raise ValueError("None of the `genes` has a name and one position. Give each gene one row, on a chromosome.")
    check_same_genome(clones.bins, clones.genome, places, None)
    return places


def _from_names(names: Sequence[str], clones: Clones, data: AnnData | MuData) -> pd.DataFrame:
    """Look names up among the features of the data, such as the RNA's genes, and among the cancer genes."""
    wanted, parts = as_texts(pd.Index(names).unique()), []
    for var in [cancer_genes(clones.build), *(adata.var for adata in modalities(data).values())]:
        if (places := coordinates(var)) is not None:
            found = match_genes([wanted], gene_names(var))
            places = places.astype({"chromosome": object}).iloc[found[found >= 0]]
            parts.append(places.set_axis(wanted[found >= 0]).dropna(subset="chromosome"))
    known = pd.concat(parts) if parts else clones.bins.iloc[:0]
    if absent := [name for name in wanted if name not in known.index]:
        raise KeyError(
            f"The position of {absent[0]!r} is not known. Set `genes` to a table or file of gene positions, such as "
            "the rows of `cc.datasets.genes` that you want."
        )
    known = known[~known.index.duplicated()].loc[wanted]
    return known.assign(chromosome=chromosomes(known["chromosome"].to_numpy()))


def chosen_genes(genes: Genes, clones: Clones, data: AnnData | MuData) -> pd.DataFrame:
    """Return the `chromosome`, `start`, `end` and `role` of each gene, by name. A user's own genes have no role."""
    if genes is None:
        return cancer_genes(clones.build)
    is_file = isinstance(genes, str) and (Path(genes).is_file() or Path(genes).suffix[1:].isalpha())
    if isinstance(genes, pd.DataFrame | PathLike) or is_file:
        return _from_positions(genes, clones).assign(role="")
    return _from_names(as_list(genes), clones, data).assign(role="")
