"""Bring a scGAL model of format version 1 to the current format.

Version 1 listed its features as levels and then breakpoints, and kept its profiles in windows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from numpy.typing import NDArray

from ..._genome.karyotype import autosomes
from ..._genome.profiles import bins_of
from ..._models.scgal.clones import CloneMixture
from ..._models.scgal.embedding import CloneEncoder
from ..._models.scgal.encoder_input import EncoderInput
from ..._models.scgal.features import BinaryFeatures, Sites
from ..._models.scgal.groups import GroupCounts
from ..._models.scgal.model import FittedBins, ScgalModel
from ..._models.scgal.thresholds import CloneThresholds
from ..._models.scgal.windows import Windows
from ..._models.serialise import checksum, to_arrays

_THRESHOLDS = CloneThresholds(min_cells=5, temperature=3.0, temperature_shape=3.0, outlier_margin=0.15)


def _features(characters: Mapping[str, Any], autosomal: NDArray[np.bool_]) -> tuple[BinaryFeatures, NDArray[np.intp]]:
    """Return the features in genome order, and the former place of each."""
    old = characters["windows"]
    of_autosomes = np.isin(np.arange(len(old["share"])), old["of_bin"][autosomal])
    windows = Windows(old["of_bin"], old["chromosome"], old["share"], of_autosomes, int(old["smoothing"]))
    sites = Sites(windows, characters["starts"], characters["place"], characters["sign"], n_tracks=1)
    breakpoints = np.arange(len(sites.place))
    site = np.append(characters["segment"], len(sites.starts) + breakpoints)
    level = np.append(characters["level"], np.ones_like(breakpoints)).astype(np.int8)
    level_weight = np.minimum(200 * sites.segment_length[characters["segment"]], 5)
    weight = np.append(level_weight, np.ones_like(breakpoints)).astype(np.float32)
    order = np.argsort(sites.segment[site], kind="stable")
    return BinaryFeatures(sites, site[order], level[order], weight[order]), order


def _clones(old: Mapping[str, Any], features: BinaryFeatures, order: NDArray[np.intp]) -> CloneMixture:
    subclones, limits, sites = old["subclones"], old["limits"], features.sites
    profiles = sites.read([subclones["profiles"].astype(np.int8)])
    # Version 1 knew only whether over 80% of the cells agreed.
    dissent = np.zeros(profiles.shape, np.float32)
    dissent[:, sites.totals] = 0.5 * np.minimum.reduceat(~subclones["firm"], sites.starts, axis=1)
    error_rates = ((limits["mismatch"] - _THRESHOLDS.outlier_margin) / 2).astype(np.float32)
    groups = GroupCounts(**subclones["groups"]).restricted(order)
    short_runs = np.full_like(error_rates, limits["roughness"] / 2)
    return CloneMixture(
        features, groups, subclones["clone_of"], profiles, _THRESHOLDS, dissent, error_rates, short_runs
    )


def upgrade(entry: Mapping[str, Any], adata: AnnData, key: str) -> Mapping[str, Any]:
    """Return the arrays of a current model."""
    parts = {part: entry.get(part) for part in ("bins", "clones", "encoder")}
    if not np.array_equal(entry.get("checksum", -1), checksum(parts)):
        raise ValueError("it does not match its checksum")
    bins = bins_of(entry["bins"].set_index("name"))
    features, order = _features(entry["clones"]["subclones"]["characters"], autosomes(bins))
    old = entry["encoder"]
    columns, scale = old["inputs"]["columns"], old["inputs"].get("scale")
    inputs = EncoderInput(columns if scale is None else np.argsort(order)[columns], old["inputs"]["mean"], scale)
    encoder = CloneEncoder(inputs, tuple(old["sizes"]), old["weights"])
    return to_arrays(ScgalModel(FittedBins.of(bins), _clones(entry["clones"], features, order), encoder))
