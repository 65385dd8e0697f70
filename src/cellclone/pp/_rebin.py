"""Put samples with different bins or segments on one grid."""

from collections.abc import Iterator, Mapping, Sequence

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._data.binned import bin_names, binned_anndata, check_memory
from .._data.copy_numbers import CopyNumbers, open_matrix, read_copy_numbers
from .._data.options import check_choice, check_count, check_key
from .._genome.builds import build_name, builds_agree
from .._genome.coordinates import chromosomes, coordinates, genome_order
from .._genome.grids import Intervals, Statistic, even_bins, first_overlap, from_axis, resample, to_axis
from .._settings import logger, progress


def rebin(
    data: AnnData | Mapping[str, AnnData] | Sequence[AnnData],
    bin_size: int | None = None,
    *,
    grid: AnnData | pd.DataFrame | None = None,
    statistic: Statistic = "median",
    layer: str | None = None,
    key_added: str = "sample",
) -> AnnData:
    """Put one sample, or several with different bins or segments, on one grid.

    Parameters
    ----------
    data
        Copy numbers with coordinates: one AnnData, or several in a list or by sample name.
    bin_size
        The length of the new bins in bases, 500,000 by default. They are counted from the start of each chromosome,
        and those that no sample touches are left out.
    grid
        The bins to use in place of even ones: an AnnData, or a table of `chromosome`, `start` and `end`.
    statistic
        How the old bins that overlap a new one are summed up, each weighted by the bases that it shares. The "median"
        is always one of their values, so whole copy numbers stay whole. The "mean" keeps each cell's ploidy.
    layer
        The layer to read in place of `X`.
    key_added
        The column of `obs` for the sample names, if there are several samples.

    Returns
    -------
    A new AnnData with the cells' `obs`, in which a bin is NaN for a cell that has no value in it. Sets
    `var["chromosome"]`, `var["start"]`, `var["end"]`, `uns["genome"]`, `obs[key_added]` for several samples, and
    `layers["cn_a"]` and `layers["cn_b"]` if all of them have alleles. If cell names collide between samples, each gets
    "-" and its sample's name at the end.

    Examples
    --------
    >>> import cellclone as cc
    >>> fine = cc.datasets.simulate_clones(n_cells=30, bin_size=2_000_000)["dna"]
    >>> coarse = cc.datasets.simulate_clones(n_cells=20, bin_size=5_000_000)["dna"]
    >>> both = cc.pp.rebin({"primary": fine, "relapse": coarse}, 10_000_000)
    >>> both.n_obs, both.var_names[0], list(both.obs["sample"].cat.categories)
    (50, '1:1-10000000', ['primary', 'relapse'])
    """
    check_count("bin_size", bin_size)
    check_key(key_added)
    check_choice("statistic", statistic, ["median", "mean"])
    if bin_size is not None and grid is not None:
        raise ValueError("Give either `bin_size` or `grid`, not both.")
    samples = _samples(data)
    genome = _genome([*samples.values(), *([grid] if isinstance(grid, AnnData) else [])])
    obs = data.obs.copy() if isinstance(data, AnnData) else _joined_obs(samples, key_added)
    copies = [read_copy_numbers(adata, layer) for adata in samples.values()]
    places = [_places(part.var, f"Sample {name!r}") for name, part in zip(samples, copies, strict=True)]
    given = [] if grid is None else [_places(grid.var if isinstance(grid, AnnData) else grid, "`grid`")]
    names = chromosomes(np.concatenate([part["chromosome"].cat.categories for part in places + given])).categories
    old = [to_axis(part, names) for part in places]
    if given:
        new = _checked_grid(given[0], names)
    else:
        starts, ends = np.concatenate(old, axis=1)
        new = even_bins((starts, ends), bin_size or 500_000)

    alleles = [name for name in ("cn_a", "cn_b") if all(name in adata.layers for adata in samples.values())]
    check_memory(len(obs), len(new[0]), 1 + len(alleles), "Choose larger bins.")
    sources = {"X": copies}
    for name in alleles:
        sources[name] = [open_matrix(adata, name) for adata in samples.values()]
    matrices = {name: np.empty((len(obs), len(new[0])), np.float32) for name in sources}
    for name, parts in sources.items():
        for cell, (intervals, profile) in enumerate(progress(_profiles(parts, old, places), "Rebinning", len(obs))):
            matrices[name][cell] = resample(intervals, profile, new, statistic)
    if np.isnan(np.fmax.reduce(matrices["X"], None)):
        raise ValueError("No bin of `grid` overlaps the data. Compare their chromosome names and positions.")
    logger.info("Put %d cells on %d bins.", *matrices["X"].shape)
    return binned_anndata(matrices, obs, from_axis(new, names), "copy_number", genome)


def _profiles(
    samples: list[CopyNumbers], grids: list[Intervals], places: list[pd.DataFrame]
) -> Iterator[tuple[Intervals, NDArray[np.float32]]]:
    """Yield the bins and the values of every cell of every sample, in genome order."""
    for sample, grid, bins in zip(samples, grids, places, strict=True):
        columns = bins.index.to_numpy()
        for _, block in sample.blocks():
            for profile in block:
                yield grid, profile[columns]


def _samples(data: AnnData | Mapping[str, AnnData] | Sequence[AnnData]) -> dict[str, AnnData]:
    named = data.items() if isinstance(data, Mapping) else enumerate(data if isinstance(data, Sequence) else [data])
    samples = {str(name): adata for name, adata in named}
    if not samples or not all(isinstance(adata, AnnData) for adata in samples.values()):
        raise TypeError("`data` must be an AnnData, or a list or dict of them. For a MuData, give `mdata['dna']`.")
    return samples


def _genome(samples: list[AnnData]) -> str | None:
    builds = [str(adata.uns["genome"]) for adata in samples if build_name(adata.uns.get("genome"))]
    if not builds_agree(*builds):
        raise ValueError(f"The genome builds differ: {sorted(set(builds))}. Lift the coordinates over to one first.")
    return next(iter(builds), None)


def _joined_obs(samples: dict[str, AnnData], key: str) -> pd.DataFrame:
    if any(key in adata.obs for adata in samples.values()):
        raise ValueError(f"There is already a column {key!r} in `obs`. Name another for the samples with `key_added`.")
    collide = pd.Index(np.concatenate([adata.obs_names for adata in samples.values()])).has_duplicates
    cells = {name: AnnData(obs=adata.obs.copy()) for name, adata in samples.items()}
    return ad.concat(cells, join="outer", label=key, index_unique="-" if collide else None).obs.rename_axis(None)


def _places(var: pd.DataFrame, owner: str) -> pd.DataFrame:
    """Return the bins that have coordinates, in genome order, indexed by their columns."""
    places = coordinates(var)
    if places is None:
        raise ValueError(f"{owner} has no coordinates. It needs the columns 'chromosome', 'start' and 'end'.")
    places = places.reset_index(drop=True).iloc[genome_order(places)].dropna()
    if (empty := (places["end"] < places["start"]) | (places["start"] < 0)).any():
        raise ValueError(f"{owner} has an interval that is empty or negative: {bin_names(places[empty])[0]}.")
    return places


def _checked_grid(places: pd.DataFrame, names: pd.Index) -> Intervals:
    grid = to_axis(places, names)
    if (pair := first_overlap(grid)) is not None:
        overlapping = " and ".join(bin_names(places.iloc[list(pair)]))
        raise ValueError(f"The bins {overlapping} of `grid` overlap. Coordinates count from 1 and include the end.")
    return grid
