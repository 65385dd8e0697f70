"""DACAL's two passes over the cells: one draws the sample to fit, and one embeds and labels every cell."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from .._arrays.labels import indicator
from .._arrays.variable_genes import choose_depth, choose_genes
from .._data.expression import Expression
from .._data.results import string_labels
from .._data.sample import Sample, read_sample
from .._models.dacal.clustering import Classifier
from .._models.dacal.features import Cells
from .._models.dacal.model import Model, fit
from .._models.dacal.profiles import Profiles
from .._models.dacal.recipe import Recipe
from .._models.ranks import on_first_rank, shared_map
from .._models.runtime import resolve_device

_CELLS_PER_TYPE, _LARGEST_SAMPLE, _WORTH_REFITTING = 500, 50_000, 1.25


@dataclass(frozen=True)
class Labelled:
    """The results for each cell."""

    embedding: NDArray[np.float32]
    subtypes: NDArray[np.intp]
    confidence: NDArray[np.float32]
    classifier: Classifier

    @property
    def types(self) -> NDArray[np.intp]:
        """Each cell's type."""
        return self.classifier.type_of_subtype[self.subtypes]

    def slots(self, key: str) -> dict[str, dict[str, Any]]:
        """Name the results as `store` takes them."""
        parents = self.classifier.type_of_subtype
        obs = {
            key: string_labels(self.types, parents.max() + 1),
            f"{key}_subtype": string_labels(self.subtypes, len(parents)),
            f"{key}_confidence": self.confidence,
        }
        return {"obs": obs, "obsm": {f"X_{key}": self.embedding}}


def _fit_sample(
    sample: Sample,
    genes: NDArray[np.bool_] | None,
    recipe: Recipe,
    n_clusters: int | None,
    seed: int,
    device: torch.device,
) -> dict[str, Any]:
    """Fit the model, and return it as arrays."""
    counts, batches = sample.counts, sample.groups
    genes = choose_genes(counts, batches, recipe.flavor) if genes is None else genes
    if genes.sum() < 2 or len(batches) < 3:
        raise ValueError("Fewer than 2 genes or 3 cells have counts, so there is nothing to cluster. Check `layer`.")
    depth = choose_depth(counts, recipe.flavor)
    model, history = fit(Cells.of(counts, batches).only(genes), depth, recipe, n_clusters, seed, device)
    return {"model": model.arrays(), "history": history, "modelled": genes}


def fit_and_label(
    expression: Expression,
    batches: pd.Categorical,
    genes: NDArray[np.bool_] | None,
    recipe: Recipe,
    n_clusters: int | None,
    seed: int,
    device_name: str,
) -> tuple[Labelled, dict[str, Any]]:
    """Return the results for each cell, and what `uns` keeps of the model."""
    device = resolve_device(device_name)

    def draw_and_fit(size: int) -> tuple[Sample, dict[str, Any]]:
        sample = read_sample(expression, batches, size, seed)
        sample.check_groups(batches)
        return sample, on_first_rank(lambda: _fit_sample(sample, genes, recipe, n_clusters, seed, device))

    sample, contents = draw_and_fit(recipe.max_cells)
    # Among many types, the rare ones have too few cells in the first sample.
    n_types = contents["model"]["classifier"]["type_of_subtype"].max() + 1
    wanted = min(_CELLS_PER_TYPE * n_types, _LARGEST_SAMPLE, len(batches), expression.affordable_rows())
    if wanted >= _WORTH_REFITTING * recipe.max_cells:
        sample, contents = draw_and_fit(wanted)
    model = Model.from_arrays(contents["model"], len(batches.categories), recipe, device)

    def label(rows: slice) -> tuple[NDArray[Any], ...]:
        cells = Cells.of(expression.read(rows), batches.codes[rows]).only(contents["modelled"])
        embedding = model.embed(cells, device)
        subtypes, confidence = model.classifier(embedding)
        return embedding.cpu().numpy() @ model.balance, subtypes, confidence * (cells.totals > 0)

    blocks = shared_map(label, expression.slices(), "Labelling cells")
    embedding, subtypes, confidence = (np.concatenate(parts) for parts in zip(*blocks, strict=True))
    if n_empty := int(np.sum(confidence == 0)):
        warnings.warn(
            f"{n_empty} cells have no counts. Their labels mean nothing, and their confidence is 0.", stacklevel=3
        )
    classifier, subtypes = model.classifier.numbered_by_size(subtypes)
    labelled = Labelled(embedding, subtypes, confidence, classifier)

    table = (indicator(labelled.types).astype(np.int64) @ indicator(batches.codes).astype(np.int64).T).toarray()
    return labelled, contents | {
        "model": contents["model"] | {"classifier": vars(classifier)},
        "genes": expression.var.index,
        "profiles": vars(Profiles.of(Cells.of(sample.counts, sample.groups), subtypes[sample.rows])),
        "batches": batches.categories,
        "hierarchy": classifier.linkage,
        "composition": pd.DataFrame(table, np.arange(len(table)).astype(str), batches.categories),
    }
