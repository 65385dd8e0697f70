"""Place new RNA cells in a fitted DACAL reference."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from numpy.typing import NDArray
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from .._arrays.sampling import sample_by_group
from .._arrays.variable_genes import choose_depth, choose_genes
from .._data.expression import Expression
from .._data.modalities import obs_labels
from .._data.sample import read_sample
from .._models.dacal.alignment import align
from .._models.dacal.features import Cells
from .._models.dacal.model import fit
from .._models.dacal.profiles import Profiles
from .._models.dacal.query import novel_groups, strays, without_missing_genes
from .._models.dacal.recipe import Recipe
from .._models.runtime import resolve_device, seeded
from .._settings import logger, progress
from ._dacal_passes import Labelled
from ._stored_dacal import StoredDacal, match_genes

_LARGEST_MISSING_SHARE = 0.5
_LANDMARKS, _MOST_LABELS, _FEWEST_TO_GROUP = 8000, 2000, 30


class _Reader:
    """Takes the query's counts to the reference's embedding, short of removing the query's batch effects."""

    def __init__(self, stored: StoredDacal, genes: pd.Index, device: torch.device) -> None:
        columns = match_genes(stored.genes, genes)
        self.shared, self.device = columns >= 0, device
        self.missing_share = float(np.mean(~self.shared[stored.modelled]))
        if self.missing_share > _LARGEST_MISSING_SHARE:
            raise ValueError(
                f"{self.missing_share:.0%} of the model's genes are missing from the query, and the limit is "
                f"{_LARGEST_MISSING_SHARE:.0%}. The reference has names like {list(stored.genes[:3])} and the query "
                f"{list(genes[:3])}. Use the same kind of names, and do not filter the query's genes."
            )
        self.columns, self.modelled = columns[self.shared], stored.modelled[self.shared]
        features = without_missing_genes(stored.model.features, self.shared[stored.modelled])
        # Totals cover the shared genes only, so the depth shrinks by the share of counts that the others hold.
        counts = stored.profiles.counts.sum(axis=0)
        self.features = replace(features, depth=features.depth * float(counts[self.shared].sum() / counts.sum()))
        self.encoder = None if stored.recipe.correcting else stored.model.network.encoder

    def cells(self, counts: sparse.csr_array, batches: NDArray[np.integer]) -> Cells:
        """Keep the genes that the reference has too, in its order."""
        return Cells.of(counts[:, self.columns], batches)

    def __call__(self, cells: Cells) -> Tensor:
        inputs = self.features(cells.only(self.modelled), self.device)
        # A free encoder knows only the reference's batches, so the query enters as the first of them.
        return inputs if self.encoder is None else self.encoder(inputs, inputs.new_zeros(len(inputs)).long())[0]


def _novelty_rule(
    sample: Cells, known: Profiles, known_types: NDArray[np.intp], seed: int, device: torch.device
) -> Callable[[Cells], NDArray[np.bool_]]:
    """Cluster the query by itself, since the genes that set a new type apart are not on the reference's axes."""
    if len(sample) < _FEWEST_TO_GROUP:
        return lambda cells: np.zeros(len(cells), dtype=bool)
    genes, depth = choose_genes(sample.counts, sample.batches, "default"), choose_depth(sample.counts, "default")
    modelled = sample.only(genes)
    model = fit(modelled, depth, Recipe(max_epochs=0), None, seed, device)[0]
    classifier, subtypes = model.classifier.numbered_by_size(model.classifier(model.embed(modelled, device))[0])
    novel = novel_groups(Profiles.of(sample, subtypes), classifier.type_of_subtype, known, known_types)
    return lambda cells: novel[classifier(model.embed(cells.only(genes), device))[0]]


def _label_model(embedding: NDArray[np.float32], labels: pd.Categorical, rng: np.random.Generator) -> Callable:
    """Fit a linear classifier, which transfers labels better than a vote of neighbours, and return its prediction."""
    rows = np.flatnonzero(labels.codes >= 0)
    rows = rows[sample_by_group(labels.codes[rows], _LANDMARKS, rng)]
    codes, spread = labels.codes[rows], embedding[rows].std()
    if len(labels.categories) == 1:
        return lambda points: np.zeros(len(points), dtype=np.intp)
    # Halfway to equal classes: the query's composition may be unlike the reference's.
    weights = np.bincount(codes)[codes] ** -0.5
    model = LogisticRegression(C=0.1, max_iter=1000).fit(embedding[rows] / spread, codes, weights / weights.mean())
    return lambda points: model.predict(points / spread)


def map_types(
    expression: Expression,
    batches: pd.Categorical,
    reference: AnnData,
    key: str,
    labels_key: str | None,
    seed: int,
    device_name: str,
) -> dict[str, dict[str, Any]]:
    """Return the slots to store on the query."""
    device, rng = resolve_device(device_name), np.random.default_rng(seed)
    stored = StoredDacal.read(reference.uns[key], key, device)
    classifier, embedded = stored.model.classifier, stored.latents(reference, key)
    read = _Reader(stored, expression.var.index, device)
    logger.info("%.1f%% of the model's genes are missing from the query.", 100 * read.missing_share)
    if labels_key is not None:
        labels = obs_labels(reference, labels_key)
        if not 0 < len(labels.categories) <= _MOST_LABELS:
            raise ValueError(
                f"obs[{labels_key!r}] of the reference has {len(labels.categories):,} distinct labels, and 1 to "
                f"{_MOST_LABELS:,} can be transferred. Set `labels_key` to a column of annotations."
            )

    sample = read_sample(expression, batches, stored.recipe.max_cells, seed)
    sample.check_groups(batches)
    cells = read.cells(sample.counts, sample.groups)
    with seeded(seed, device):
        landmarks = torch.tensor(embedded[rng.permutation(len(embedded))[:_LANDMARKS]], device=device)
        owners = torch.tensor(np.r_[np.zeros(len(landmarks), np.intp), sample.groups + 1], device=device)
        offsets = align(
            torch.cat([landmarks, read(cells)]),
            owners,
            rounds=stored.recipe.neighbour_rounds,
            strength=stored.recipe.correction,
            fixed_first=True,
        )
    profiles = stored.profiles
    known = Profiles(profiles.counts[:, read.shared], profiles.exposures[:, read.shared], profiles.sizes)
    of_new_type = _novelty_rule(cells, known, classifier.type_of_subtype, seed, device)

    blocks = []
    for rows in progress(expression.slices(), "Mapping cells"):
        cells = read.cells(expression.read(rows), batches.codes[rows])
        points = read(cells)
        points -= offsets(points, torch.tensor(cells.batches + 1, device=device))
        subtypes, confidence = classifier(points)
        novel = of_new_type(cells) | strays(points, classifier)
        blocks.append((points.cpu().numpy(), subtypes, confidence * (cells.totals > 0), novel))
    embedding, subtypes, confidence, novel = (np.concatenate(parts) for parts in zip(*blocks, strict=True))

    slots = Labelled(embedding @ stored.model.balance, subtypes, confidence, classifier).slots(key)
    slots["obs"][f"{key}_novel"] = novel
    if labels_key is not None:
        predict = _label_model(embedded, labels, rng)
        codes = np.concatenate([predict(points) for points, *_ in blocks])
        slots["obs"][labels_key] = pd.Categorical.from_codes(codes, labels.categories)
    slots["uns"] = {f"{key}_mapping": {"missing_share": read.missing_share}}
    return slots
