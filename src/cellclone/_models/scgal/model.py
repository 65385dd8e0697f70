"""Fit scGAL, and place new cells with it. `docs/scgal.md` describes the steps in this order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from ..._arrays.labels import number_by_size
from ..._arrays.sampling import sample_rows
from ..._genome.karyotype import autosomes
from ..._genome.profiles import bins_of
from ..hierarchy import contract, cut
from ..serialise import stored
from ..threads import one_blas_thread
from .clones import CloneMixture, ClonePlacement
from .config import MOST_RNA_CELLS, NetworkConfig
from .discovery import find_clones
from .embedding import CloneEncoder, RealExpression, fit_encoder
from .encoder_input import EncoderInput
from .expression import RnaInput, summarise_expression
from .features import BinaryFeatures, Sites
from .gaussian_mixture import LatentGaussians, cluster_counts, select_mixture
from .genomes import DISTANT, INLIER, Copies, DnaInput, SiteStates, evenly_spaced, read_genomes
from .hierarchy import bic_curve, hierarchy_of
from .paper_features import paper_bins, paper_expression
from .query import in_novel_clone, in_reference_phase
from .rna_support import ScoredRna, support_table
from .thresholds import CloneThresholds
from .windows import Windows


@dataclass(frozen=True)
class FittedBins:
    """The bins of a fit. One without a place has no chromosome name."""

    names: pd.Index = stored("names")
    chromosome: NDArray[np.object_] = stored("chromosome")
    start: NDArray[np.int64] = stored("start")
    end: NDArray[np.int64] = stored("end")

    @classmethod
    def of(cls, bins: pd.DataFrame) -> "FittedBins":
        """Take the result of `bins_of`."""
        chromosome = np.where(bins["chromosome"].isna(), "", bins["chromosome"].to_numpy(object))
        return cls(bins.index.astype(str), chromosome, bins["start"].to_numpy(), bins["end"].to_numpy())

    def table(self) -> pd.DataFrame:
        """Undo `of`."""
        chromosome = pd.Series(self.chromosome, self.names, dtype=object).where(self.chromosome != "").to_numpy()
        return bins_of(pd.DataFrame({"chromosome": chromosome, "start": self.start, "end": self.end}, self.names))


@dataclass(frozen=True)
class ScgalModel:
    """All that placing a cell takes. Only the paper's preset has `gaussians`, one for each subclone."""

    bins: FittedBins = stored("bins")
    clones: CloneMixture = stored("clones")
    encoder: CloneEncoder = stored("encoder")
    gaussians: LatentGaussians | None = stored("gaussians", default=None)


class CloneCalls(NamedTuple):
    """Each cell's subclone, the confidence in its clone, why it is an outlier (or `INLIER`), and if it is normal."""

    subclone: NDArray[np.intp]
    confidence: NDArray[np.float32]
    reason: NDArray[np.intp]
    normal: NDArray[np.bool_]


class FittedClones(NamedTuple):
    """The model, the cells' embedding and calls, and the reports of the fit."""

    model: ScgalModel
    latent: NDArray[np.float32]
    calls: CloneCalls
    linkage: NDArray[np.float64]
    bic: pd.DataFrame
    history: pd.DataFrame
    rna_support: pd.DataFrame | None = None


@one_blas_thread()
def fit(
    dna: DnaInput,
    rna: RnaInput | None,
    config: NetworkConfig,
    thresholds: CloneThresholds,
    n_clones: int | None,
    device: torch.device,
    seed: int,
) -> FittedClones:
    """Find the clones, place every cell in one, and embed the cells. Only the embedding depends on the seed."""
    genomes, sites = read_dna(dna)
    scored = None if rna is None else ScoredRna.of(rna, sites)
    clones, linkage = find_clones(genomes, sites, thresholds, n_clones or 1, scored)
    if n_clones is not None:
        clones = replace(clones, clone_of=cut(linkage, min(n_clones, len(clones))))
    clones, placement, linkage = _numbered(clones, clones.place(genomes.values), linkage, n_clones)
    calls = _calls(clones, genomes, placement)
    support = None if scored is None else support_table(clones, scored)

    features = clones.features
    inputs = EncoderInput.of_features(clones.groups, features.weight)
    sample = genomes.values[evenly_spaced(np.flatnonzero(calls.reason == INLIER))]
    real = None
    if rna is not None:
        rows = sample_rows(np.arange(rna.counts.shape[0]), MOST_RNA_CELLS, np.random.default_rng(seed))
        real = RealExpression(rna.counts.shape[0], *summarise_expression(rna, rows, features, inputs))
    training = np.vstack(list(inputs.from_sites(sample, features)))
    encoder, history = fit_encoder(inputs, training, len(genomes), real, config, device, seed)
    latent = encoder.embed(inputs.from_sites(genomes.values, features), device)
    model = ScgalModel(FittedBins.of(dna.bins), clones, encoder)
    bic = bic_curve(clones.groups, features.weight, linkage)
    return FittedClones(model, latent, calls, linkage, bic, history, support)


@one_blas_thread()
def fit_paper(
    dna: DnaInput,
    rna: RnaInput | None,
    config: NetworkConfig,
    thresholds: CloneThresholds,
    n_clones: int | None,
    device: torch.device,
    seed: int,
) -> FittedClones:
    """Embed the cells and cluster the embedding, as the paper does. The clusters only lend outliers a measure."""
    genomes, sites = read_dna(dna)
    inputs = EncoderInput(*paper_bins(dna.tracks[0], dna.bins))
    if not len(inputs.columns):
        raise ValueError("The copy numbers have no variation between cells, so there are no clones to find.")
    training = np.vstack(list(inputs.from_copies(dna.tracks[0])))
    real = None if rna is None else RealExpression(rna.counts.shape[0], paper_expression(rna.counts))
    encoder, history = fit_encoder(inputs, training, len(genomes), real, config, device, seed)
    latent = encoder.embed(inputs.from_copies(dna.tracks[0]), device)

    gaussians, bic = select_mixture(latent, [n_clones] if n_clones else cluster_counts(len(latent)), seed)
    components = gaussians.probabilities(latent).argmax(axis=1)
    labels = number_by_size(components)
    _check_count(labels, n_clones)
    features = BinaryFeatures.of(genomes.values, sites)
    clones = CloneMixture.of(genomes, labels, features, thresholds)
    model = ScgalModel(FittedBins.of(dna.bins), clones, encoder, gaussians[_former_labels(components, labels)])
    linkage = hierarchy_of(clones.groups, features.weight, lambda *_: True, clones.normal)[0]
    return FittedClones(model, latent, _calls(clones, genomes, _place(model, genomes, latent)), linkage, bic, history)


def predict(
    model: ScgalModel, tracks: Sequence[Copies], device: torch.device, seed: int
) -> tuple[NDArray[np.float32], CloneCalls, NDArray[np.bool_]]:
    """Return the embedding, the calls and the novelty of cells that are served on the model's bins."""
    clones = model.clones
    genomes, latent, placement = _observe(model, tracks, device)
    calls = _calls(clones, genomes, placement)
    novel = (calls.reason == DISTANT) | in_novel_clone(genomes, placement, clones, np.random.default_rng(seed))
    return latent, calls._replace(normal=calls.normal & ~novel), novel


def confidence_in(
    model: ScgalModel, tracks: Sequence[Copies], clones: NDArray[np.intp], device: torch.device
) -> NDArray[np.float32]:
    """Return the confidence in the given `clones` of cells. For a clone that is not the likeliest, that is a bound."""
    placement = _observe(model, tracks, device)[-1]
    likeliest = model.clones.clone_of[placement.subclone] == clones
    return np.where(likeliest, placement.probability, np.minimum(placement.probability, 1 - placement.probability))


def read_dna(dna: DnaInput) -> tuple[SiteStates, Sites]:
    """Lay windows over the bins, and read the cells at the sites that suit them."""
    genomes, sites = read_genomes(dna.tracks, Windows.over(dna.bins, dna.gaps, autosomes(dna.bins)))
    if genomes.empty.all():
        raise ValueError(
            "Every cell has no copies in most of its bins. Mark the bins without a call as NaN, not 0. If the values "
            "are RNA counts, use `cc.tl.infer_clones`."
        )
    return genomes, sites


def _observe(
    model: ScgalModel, tracks: Sequence[Copies], device: torch.device
) -> tuple[SiteStates, NDArray[np.float32], ClonePlacement]:
    features, inputs = model.clones.features, model.encoder.inputs
    genomes = read_genomes(tracks[: features.sites.n_tracks], features.sites.windows, features.sites)[0]
    genomes = in_reference_phase(genomes, model.clones)
    blocks = inputs.from_copies(tracks[0]) if inputs.scale is None else inputs.from_sites(genomes.values, features)
    latent = model.encoder.embed(blocks, device)
    return genomes, latent, _place(model, genomes, latent)


def _place(model: ScgalModel, genomes: SiteStates, latent: NDArray[np.float32]) -> ClonePlacement:
    placement = model.clones.place(genomes.values)
    if model.gaussians is None:
        return placement
    probabilities, clone_of = model.gaussians.probabilities(latent), model.clones.clone_of
    subclone = probabilities.argmax(axis=1)
    probability = (probabilities * (clone_of == clone_of[subclone, None])).sum(axis=1)
    return placement._replace(subclone=subclone, probability=probability.astype(np.float32))


def _calls(clones: CloneMixture, genomes: SiteStates, placement: ClonePlacement) -> CloneCalls:
    """Flag the placed cells. An outlier's label is only the nearest one, so it gets no confidence."""
    reason = clones.outlier_reasons(genomes, placement)
    inliers = reason == INLIER
    return CloneCalls(
        placement.subclone, placement.probability * inliers, reason, clones.normal[placement.subclone] & inliers
    )


def _former_labels(before: NDArray[np.intp], after: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return what each label was `before` the cells were renumbered."""
    return before[np.unique(after, return_index=True)[1]]


def _check_count(clones: NDArray[np.intp], n_clones: int | None) -> None:
    if n_clones is not None and clones.max() + 1 != n_clones:
        raise ValueError(
            f"`n_clones` is {n_clones}, but only {clones.max() + 1} groups of cells can be told apart. Ask for fewer."
        )


def _numbered(
    clones: CloneMixture, placement: ClonePlacement, linkage: NDArray[np.float64], n_clones: int | None
) -> tuple[CloneMixture, ClonePlacement, NDArray[np.float64]]:
    """Renumber the clones and subclones by the cells placed in them, and drop any that has none."""
    subclone, clone = number_by_size(placement.subclone), number_by_size(clones.clone_of[placement.subclone])
    _check_count(clone, n_clones)
    kept = _former_labels(placement.subclone, subclone)
    numbers = np.full(len(clones), -1)
    numbers[kept] = np.arange(len(kept))
    numbered = replace(clones[kept], clone_of=_former_labels(clone, subclone))
    return numbered, placement._replace(subclone=subclone), contract(linkage, numbers)
