"""Name what `tl.infer_clones` found as slots, and read its copy numbers back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from .._arrays.labels import indicator
from .._arrays.sampling import probe_rows
from .._genome.profiles import bins_of
from .._models.dosage.inference import Inference
from .._models.dosage.relative_copies import cell_copies, clone_states
from .._models.dosage.scores import FEWEST_CELLS
from .._models.dosage.segments import window_noise
from .binned import bin_names
from .fits import fit_behind
from .modalities import obs_labels

_NORMAL_LABEL = "normal"
_PROBE_CELLS = 300


def rows_by_sample(adata: AnnData, sample_key: str | None) -> dict[str, NDArray[np.intp]]:
    """Return the rows of each value of `obs[sample_key]`, or all rows as one sample."""
    if sample_key is None:
        return {"all cells": np.arange(adata.n_obs)}
    labels = obs_labels(adata, sample_key)
    if n_missing := int(labels.isna().sum()):
        raise ValueError(f"obs[{sample_key!r}] is missing for {n_missing} cells. Fill it in, or remove those cells.")
    if (sizes := labels.value_counts()).min() < FEWEST_CELLS:
        raise ValueError(
            f"The sample {sizes.idxmin()!r} has too few cells: {sizes.min()}, where {FEWEST_CELLS} are needed. Remove "
            "it, or set `sample_key` to the column of the patients."
        )
    return {name: np.flatnonzero(labels.codes == code) for code, name in enumerate(labels.categories)}


def inference_columns(key: str) -> list[str]:
    """Return the names of the columns of `obs`."""
    return [key, f"{key}_malignant", f"{key}_p_malignant", f"{key}_confidence"]


def inference_slots(found: Inference, key: str) -> dict[str, dict[str, Any]]:
    """Return what goes to `obs` and `obsm`."""
    n_clones = max(int(found.clones.max()) + 1, 0)
    codes = np.select([found.clones >= 0, found.clones == -1], [found.clones, n_clones], -1)
    labels = pd.Categorical.from_codes(codes, [*map(str, range(n_clones)), _NORMAL_LABEL]).remove_unused_categories()
    columns = [labels, found.clones >= 0, found.p_malignant, found.confidence]
    return {"obs": dict(zip(inference_columns(key), columns, strict=True)), "obsm": {f"X_{key}": found.ratios}}


def window_table(found: Inference, places: pd.DataFrame) -> pd.DataFrame:
    """Return the coordinates of the windows, each of which reaches to the next on its chromosome."""
    genes = places.iloc[found.genes]
    first, ends = genes.iloc[found.windows.starts], np.maximum.reduceat(genes["end"].to_numpy(), found.windows.starts)
    following = first.groupby("chromosome", observed=True)["start"].shift(-1).to_numpy()
    table = first.assign(
        chromosome=first["chromosome"].cat.remove_unused_categories(),
        end=np.maximum(np.where(np.isnan(following), ends, following - 1), first["start"]).astype(np.int64),
        n_genes=found.windows.lengths,
    )
    return table.set_axis(bin_names(table))


@dataclass(frozen=True)
class InferredCopies:
    """The cells' `ratios` in the `windows`, and which cells are `malignant`. The typical level is 2 copies."""

    ratios: NDArray[np.floating]
    windows: pd.DataFrame
    malignant: NDArray[np.bool_]

    def cells(self) -> NDArray[np.float32]:
        """Return each cell's relative copy numbers, smoothed along the genome."""
        return cell_copies(self.ratios, self.windows["chromosome"].cat.codes.to_numpy())

    def states(self, labels: pd.Categorical) -> NDArray[np.float32]:
        """Return whole, piecewise-constant copy numbers for each label; 2 throughout if its cells are normal."""
        n_labels, n_windows = len(labels.categories), len(self.windows)
        members = indicator(np.where(labels.codes >= 0, labels.codes, n_labels), n_labels + 1)[:n_labels]
        sizes = members.sum(axis=1).astype(np.intp)
        tumour = members @ self.malignant.astype(np.float32) > sizes / 2
        probe = self.ratios[probe_rows(len(self.ratios), _PROBE_CELLS)]
        cell_variance = float(np.median(window_noise(probe, np.ones(n_windows))))
        states = np.full((n_labels, n_windows), 2, np.float32)
        means = (members @ self.ratios)[tumour] / sizes[tumour, None]
        chromosomes = self.windows["chromosome"].cat.codes.to_numpy()
        states[tumour] = clone_states(means, sizes[tumour], cell_variance, chromosomes)
        return states


def inferred_copies(adata: AnnData, column: str) -> InferredCopies | None:
    """Return the copy numbers behind `obs[column]`, if `tl.infer_clones` wrote it or the labels that it renames."""
    fit = fit_behind(adata, column)
    if fit.method != "infer_clones":
        return None
    if f"X_{fit.key}" not in adata.obsm or f"{fit.key}_malignant" not in adata.obs:
        raise KeyError(f"The data no longer have all results of `cc.tl.infer_clones` for {fit.key!r}. Run it again.")
    return InferredCopies(np.asarray(adata.obsm[f"X_{fit.key}"]), bins_of(fit.entry["windows"]), fit.flags("malignant"))
