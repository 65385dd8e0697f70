"""The stages of scGAL, from checked matrices to arrays."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._arrays.blocks import row_slices
from ..._arrays.labels import number_by_size
from ..._arrays.sampling import probe_rows, sample_rows
from ..._settings import progress
from ..cells import Cells as Matrix
from ..serialise import stored
from . import artefacts
from .calls import Calls, CloneModel, number_subclones, recut, roughness_of
from .characters import Characters
from .clones import Limits, check_clusters, countable_windows
from .embedding import RealExpression, embed, fit_encoder
from .expression import summarise_expression
from .features import EncoderInput
from .groups import FEWEST_CELLS, Cells
from .mixture import cluster_counts, select_mixture
from .paper_features import paper_bins, paper_expression
from .recipe import PRESETS, Recipe
from .subclones import Placement, Subclones
from .windows import Windows

if TYPE_CHECKING:
    import torch

_NOVEL_EVENTS = 0.007
_MOST_RNA_CELLS = 3000
_MIXTURE_CELLS = 2000


@dataclass(frozen=True)
class ScgalModel:
    """The bins of the fit, its clones and its encoder."""

    bins: pd.DataFrame = stored("bins")
    clones: CloneModel = stored("clones")
    encoder: Mapping[str, Any] = stored("encoder")


@dataclass(frozen=True)
class FittedClones:
    """The model, the cells' embedding and calls, and the reports of the fit."""

    model: ScgalModel
    latent: NDArray[np.float32]
    calls: Calls
    history: pd.DataFrame
    bic: pd.DataFrame


@dataclass(frozen=True)
class Genomes:
    """The states, characters and roughness of every cell, and the `fitted` cells, from which the clones are learnt."""

    states: NDArray[np.int8]
    characters: Characters
    signs: NDArray[np.int8]
    roughness: NDArray[np.float32]
    fitted: NDArray[np.intp]
    countable: NDArray[np.bool_]

    @classmethod
    def of(
        cls, states: NDArray[np.int8], windows: Windows, bins: pd.DataFrame, recipe: Recipe, rng: np.random.Generator
    ) -> "Genomes":
        """Choose the cells to fit, and describe all cells by the characters that vary among those."""
        roughness = roughness_of(states, windows)
        usable = (roughness <= artefacts.roughness_limit(roughness)) | (not recipe.check_clusters)
        fitted = sample_rows(np.flatnonzero(usable), recipe.max_cells, rng)
        characters = Characters.of(states[fitted], windows)
        countable = countable_windows(states[fitted], _autosomal(bins, windows))
        return cls(states, characters, characters.read(states), roughness, fitted, countable)

    def cells(self) -> Cells:
        """Return the characters of the fitted cells."""
        return Cells(self.signs[self.fitted], self.characters.weight, self.characters.region)

    def check(self, proposed: NDArray[np.intp], fewest_subclones: int = 1) -> Subclones:
        """Find the clones, starting from the clusters proposed for the fitted cells."""
        states = self.states[self.fitted]
        return check_clusters(states, self.cells(), proposed, self.characters, self.countable, fewest_subclones)


def _autosomal(bins: pd.DataFrame, windows: Windows) -> NDArray[np.bool_]:
    names = bins["chromosome"].cat.categories
    # Some callers number the human X and Y.
    numbered = ["23", "24"] if "X" not in names and len(names) <= 24 else []
    return ~names.isin(["X", "Y", "Z", "W", "MT", *numbered])[windows.chromosome]


def embed_cells(
    encoder: Mapping[str, Any], copies: Iterator[NDArray[np.float32]], signs: NDArray[np.int8], device: "torch.device"
) -> NDArray[np.float32]:
    """Apply a stored encoder, to blocks of `copies` if it has the paper's features, and else to the characters."""
    inputs = EncoderInput(**encoder["inputs"])
    if inputs.scale is None:
        blocks = map(inputs.from_copies, copies)
    else:
        blocks = map(inputs.from_characters, (signs[rows] for rows in row_slices(len(signs), signs.shape[1], 2**22)))
    return embed(blocks, encoder["weights"], [int(size) for size in encoder["sizes"]], device)


def _training_data(
    copies: Matrix[Any],
    bins: pd.DataFrame,
    genomes: Genomes,
    rna: Matrix[Any] | None,
    gene_bins: NDArray[np.intp],
    recipe: Recipe,
    rng: np.random.Generator,
) -> tuple[EncoderInput, NDArray[np.float32], RealExpression | None]:
    if recipe.paper_features:
        inputs = EncoderInput(*paper_bins(copies, bins))
        if not len(inputs.columns):
            raise ValueError("The copy numbers have no variation between cells, so there are no clones to find.")
        features = np.concatenate([inputs.from_copies(block) for _, block in copies.blocks()])
    else:
        signs = genomes.signs[genomes.fitted]
        inputs = EncoderInput.of_characters(signs, genomes.characters.weight)
        features = inputs.from_characters(signs)
    if rna is None:
        return inputs, features, None
    rows = sample_rows(np.arange(rna.shape[0]), _MOST_RNA_CELLS, rng)
    if recipe.paper_features:
        values, dosage = paper_expression(rna, rows), None
    else:
        values, dosage = summarise_expression(rna, rows, gene_bins, genomes.characters, inputs)
    if not values.size:
        raise ValueError("The expression has no variation between cells. Pass `rna_mod=None` to use the DNA alone.")
    return inputs, features, RealExpression(values, rna.shape[0], dosage)


def _checked_clusters(
    genomes: Genomes, latent: NDArray[np.float32], recipe: Recipe, n_clones: int | None, seed: int
) -> tuple[Subclones, Placement, pd.DataFrame]:
    points = latent[sample_rows(genomes.fitted, _MIXTURE_CELLS, np.random.default_rng(seed))]
    mixture, bic = select_mixture(points, cluster_counts(len(points), recipe), recipe, seed)
    subclones = genomes.check(mixture.predict(latent[genomes.fitted]), n_clones or 1)
    if n_clones is not None:
        subclones = recut(subclones, genomes.countable, n_clones)
    return subclones, subclones.place(genomes.states, genomes.signs), bic


def _mixture_clusters(
    genomes: Genomes, latent: NDArray[np.float32], recipe: Recipe, n_clones: int | None, seed: int
) -> tuple[Subclones, Placement, pd.DataFrame]:
    mixture, bic = select_mixture(latent, [n_clones] if n_clones else cluster_counts(len(latent), recipe), recipe, seed)
    chances = mixture.predict_proba(latent).astype(np.float32)
    labels = number_by_size(chances.argmax(axis=1))
    subclones = Subclones.of(genomes.states, genomes.cells(), labels, genomes.characters)
    placement = subclones.place(genomes.states, genomes.signs)
    return subclones, replace(placement, subclone=labels, confidence=chances.max(axis=1)), bic


def fit(
    copies: Matrix[Any],
    bins: pd.DataFrame,
    rna: Matrix[Any] | None,
    gene_bins: NDArray[np.intp],
    recipe: Recipe,
    n_clones: int | None,
    device: "torch.device",
    seed: int,
) -> FittedClones:
    """Embed the cells, propose clusters in the embedding, and decide on the clones."""
    rng, n_cells = np.random.default_rng(seed), copies.shape[0]
    if n_unplaced := int(bins["chromosome"].isna().sum()):
        warnings.warn(f"{n_unplaced:,} features have no coordinates, so they do not decide the clones.", stacklevel=3)
    windows = Windows.over(bins, copies.read(probe_rows(n_cells)))
    states = np.concatenate([windows.states(block) for _, block in progress(copies.blocks(), "Reading copy numbers")])
    genomes = Genomes.of(states, windows, bins, recipe, rng)

    inputs, features, real = _training_data(copies, bins, genomes, rna, gene_bins, recipe, rng)
    weights, history = fit_encoder(features, n_cells, real, recipe, device, seed)
    sizes = [len(inputs.columns), *recipe.hidden_sizes, recipe.latent_dim]
    encoder = {"sizes": sizes, "weights": weights, "inputs": asdict(inputs)}
    latent = embed_cells(encoder, (block for _, block in copies.blocks()), genomes.signs, device)

    cluster = _checked_clusters if recipe.check_clusters else _mixture_clusters
    subclones, placement, bic = cluster(genomes, latent, recipe, n_clones, seed)
    subclones, placement = number_subclones(subclones, placement)
    if n_clones is not None and subclones.clone_of.max() + 1 != n_clones:
        raise ValueError(
            f"`n_clones` is {n_clones}, but only {subclones.clone_of.max() + 1} groups of cells can be told apart. "
            "Ask for fewer."
        )
    limits = Limits.of(placement, len(subclones), artefacts.roughness_limit(genomes.roughness))
    model = CloneModel(subclones, limits, artefacts.is_normal(subclones.profiles, windows, genomes.countable))
    calls = model.call(placement, genomes.roughness)
    named = bins.reset_index(drop=True).assign(name=bins.index.astype(str).to_numpy(object))
    return FittedClones(ScgalModel(named, model, encoder), latent, calls, history, bic)


def _in_novel_clone(genomes: Genomes, placement: Placement, model: CloneModel) -> NDArray[np.bool_]:
    """Find the query's own clones, and mark those whose cells share events that their reference subclones lack.

    One cell cannot tell a new clone's events from its private ones, but its relatives in the query can.
    """
    novel = np.zeros(len(genomes.states), bool)
    if len(genomes.fitted) < FEWEST_CELLS:
        return novel
    own, reference = genomes.check(placement.subclone[genomes.fitted]), model.subclones
    fine = own.place(genomes.states, genomes.signs).subclone

    def share_new_events(members: NDArray[np.bool_]) -> bool:
        rows = genomes.fitted[members[genomes.fitted]][:200]
        expected = placement.subclone[rows]
        signs = artefacts.residuals(genomes.states[rows], reference.profiles[expected], placement.scale[rows])
        return artefacts.shared_events(signs * reference.firm[expected], reference.characters.windows) >= _NOVEL_EVENTS

    # A new clone of the query may have taken in a small relative that the reference knows.
    for subclone in np.unique(fine[genomes.fitted]):
        in_clone = own.clone_of[fine] == own.clone_of[subclone]
        novel[fine == subclone] = share_new_events(in_clone) and share_new_events(fine == subclone)
    return novel


def predict(
    fitted: ScgalModel, copies: Matrix[Any], bins: pd.DataFrame, device: "torch.device", seed: int
) -> tuple[NDArray[np.float32], Calls, NDArray[np.bool_]]:
    """Return the embedding, calls and novelty of cells that have the model's bins."""
    model, subclones = fitted.clones, fitted.clones.subclones
    windows = subclones.characters.windows.smoothed_for(copies.read(probe_rows(copies.shape[0])))
    states = np.concatenate([windows.states(block) for _, block in copies.blocks()])
    genomes = Genomes.of(states, windows, bins, PRESETS["default"], np.random.default_rng(seed))
    signs = subclones.characters.read(states)
    placement = subclones.place(states, signs)
    calls = model.call(placement, genomes.roughness)
    stranger = model.limits.is_stranger(placement) & ~model.limits.is_artefact(placement, genomes.roughness)
    novel = stranger | _in_novel_clone(genomes, placement, model)
    latent = embed_cells(fitted.encoder, (block for _, block in copies.blocks()), signs, device)
    return latent, replace(calls, normal=calls.normal & ~novel), novel
