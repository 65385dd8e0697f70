"""The cells of an embedding, and the labels, values and genes that can colour them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, is_color_like, to_hex
from mudata import MuData
from numpy.typing import NDArray

from .._arrays.normalise import log_normalise
from .._data.assays import assays_in, open_assay
from .._data.fits import Fit, fit_behind
from .._data.labels import check_current
from .._data.modalities import holder, select_matrix, shown_names
from .._data.options import as_list
from .._data.ownership import foreign_fields
from .._data.results import store
from .._data.rows import dense
from ._colors import is_quantity, label_colors, plotted_labels
from ._layouts import METHODS, copy_number_components, expression_components
from ._lookup import MAKERS, find_modality

Palette = str | Sequence[str] | Mapping[str, str] | None
_MOST_LISTED_COLORS = 40


def _joint_cells(mdata: MuData, key: str) -> AnnData:
    """Gather the cells of all modalities, with the columns of the same name joined."""
    tables = [adata.obs.assign(modality=mod) for mod, adata in mdata.mod.items()]
    obs = pd.concat(tables)
    obs = obs[~obs.index.duplicated()].reindex(mdata.obs_names)
    cells = AnnData(obs=mdata.obs.drop(columns=obs.columns, errors="ignore").join(obs))
    cells.obsm[f"X_{key}"] = mdata.obsm[f"X_{key}"]
    return cells


def _find_gene(var: pd.DataFrame, name: str, gene_symbols: str | None) -> NDArray[np.intp]:
    """Return the position of the first gene of that name, in an array that is empty if there is none."""
    return np.flatnonzero((shown_names(var, gene_symbols) == name) | (var.index == name))[:1]


def _chosen_colors(palette: Palette, names: Sequence[str]) -> dict[str, str]:
    if palette is None:
        return {}
    if isinstance(palette, str) and palette in colormaps:
        shades = colormaps[palette]
        is_list = isinstance(shades, ListedColormap) and shades.N <= _MOST_LISTED_COLORS
        palette = [to_hex(color) for color in shades(np.arange(shades.N) if is_list else np.linspace(0, 1, len(names)))]
    chosen = palette if isinstance(palette, Mapping) else dict(zip(names, cycle(palette)))
    if isinstance(palette, str) or not all(map(is_color_like, chosen.values())):
        raise ValueError("`palette` must be the name of a colour map, a list of colours, or a dictionary of them.")
    return {str(name): to_hex(color) for name, color in chosen.items()}


@dataclass(frozen=True)
class EmbeddedCells:
    """`adata` has `obsm[f"X_{key}"]`. It is the modality `mod` or, if `joint`, the cells of all modalities."""

    data: AnnData | MuData
    key: str
    adata: AnnData
    mod: str | None
    joint: bool
    fit: Fit

    @classmethod
    def find(cls, data: AnnData | MuData, key: str, mod: str | None) -> "EmbeddedCells":
        """Look for the embedding in the modalities, and then in the MuData itself."""
        adata, found = find_modality(data, mod, lambda adata: f"X_{key}" in adata.obsm)
        joint = isinstance(data, MuData) and mod is None and f"X_{key}" not in adata.obsm and f"X_{key}" in data.obsm
        fitted, labels = adata, key
        for suffix in (*METHODS, "joint"):
            labels = labels.removesuffix(f"_{suffix}")
        if joint:
            adata, found = _joint_cells(data, key), None
            fitted, _ = find_modality(data, None, lambda part: f"{labels}_proba" in part.obsm)
        fit = fit_behind(fitted, labels)
        check_current(data, fit)
        if f"X_{key}" not in adata.obsm:
            cure = f"Run `{MAKERS[key]}` first, or set" if key in MAKERS else "Set"
            raise KeyError(f"There is no obsm['X_{key}']. {cure} `key` to one of {list(adata.obsm)} without its 'X_'.")
        return cls(data, key, adata, found, joint, fit)

    def colorings(self, color: str | Sequence[str] | None) -> list[str]:
        """Return the names in `color`, which by default are the model's labels and batches."""
        if color is None:
            usual = [self.fit.key, *(["modality"] if "_joint" in self.key else self.fit.batch_keys)]
            color = [name for name in usual if name in self.adata.obs]
        if not (names := as_list(color)):
            raise ValueError(f"Set `color` to genes or to columns of `obs`, which has {list(self.adata.obs)}.")
        return names

    def column(self, name: str, cells: NDArray[np.intp]) -> pd.Categorical | NDArray[np.floating]:
        """Return the cells' labels or values in `obs`."""
        if is_quantity(self.adata.obs[name]):
            return self.adata.obs[name].to_numpy(float, na_value=np.nan)[cells]
        return plotted_labels(self.adata, name)[cells].remove_unused_categories()

    def is_left_out(self, name: str, layer: str | None, gene_symbols: str | None) -> bool:
        """Tell whether `tl.corrected_expression`, which marks its genes in the layer's namesake, passed a gene over."""
        var = self.fit.adata.var
        is_marked = layer in var and var[layer].dtype == bool
        return is_marked and not var[layer].iloc[_find_gene(var, name, gene_symbols)].all()

    def expression(
        self, name: str, cells: NDArray[np.intp], layer: str | None, use_raw: bool, gene_symbols: str | None
    ) -> NDArray[np.floating]:
        """Return a gene in a `layer` as it is, or else log-normalised from the fit's matrix; NaN without RNA."""
        fit = self.fit
        if isinstance(fit.adata, MuData):
            # After a joint fit, the name is looked up in each of the assays in turn.
            parts = [fit.adata.mod[mod] for mod in fit.params["mod"] if mod in fit.adata.mod]
            part = max(parts, key=lambda part: name in part.var_names or name in list(part.var.get(gene_symbols, ())))
            own_layer = fit.params.get("layer") in part.layers
            fit = replace(fit, adata=part, entry=fit.entry if own_layer else {})
        rna = fit.adata
        source = fit.matrix(use_raw=use_raw) if layer is None else (layer, False)
        var = rna.raw.var if source[1] and rna.raw is not None else rna.var
        gene = _find_gene(var, name, gene_symbols)
        if not len(gene):
            cure = f"Run `{MAKERS[name]}` first, or name" if name in MAKERS else "Name"
            raise KeyError(
                f"{name!r} is not a column of `obs` or a gene. {cure} a gene or one of {list(self.adata.obs)}."
            )
        rows = cells if rna is self.adata else rna.obs_names.get_indexer(self.adata.obs_names[cells])
        present = np.unique(rows[rows >= 0])
        if layer is None:
            mod = next((mod for mod, part in getattr(self.data, "mod", {}).items() if part is rna), None)
            counts = open_assay(rna, assays_in(var, mod)[0], *source).read(present)
            values = dense(log_normalise(counts[:, gene], 1e4, totals=counts.sum(axis=1)))[:, 0]
        else:
            values = dense(select_matrix(rna, layer)[0][:, gene], float)[present, 0]
        return pd.Series(values, present).reindex(rows).to_numpy()

    def input_components(self, cells: NDArray[np.intp], use_raw: bool, seed: int) -> NDArray[np.floating]:
        """Return the principal components of the cells as the model was given them."""
        if self.joint or isinstance(self.adata, MuData):
            raise ValueError("The modalities have no common space before they are joined. Leave `before` out.")
        components = copy_number_components if self.fit.method == "scgal" else expression_components
        return components(self.adata, cells, *self.fit.matrix(use_raw=use_raw), seed)

    def colors(self, name: str, labels: Sequence[str], palette: Palette) -> dict[str, str]:
        """Return the colours of some labels of `obs[name]`: those of the `palette`, or else their usual ones."""
        owners = [mod for mod, part in self.data.mod.items() if name in part.obs] if self.joint else [self.mod]
        usual = label_colors(self.data, owners[0], name, labels) if owners else label_colors(self.adata, None, name)
        known = usual | _chosen_colors(palette, list(plotted_labels(self.adata, name).categories))
        return {label: known[label] for label in labels}

    def store_layout(self, method: str, cells: NDArray[np.intp], points: NDArray[np.floating]) -> None:
        """Keep the layout of the `cells`, unless the data are a view or the field is the user's."""
        target, field = holder(self.data, self.mod), f"X_{self.key}_{method}"
        if not (self.data.is_view or target.is_view or foreign_fields(target, obsm=[field])):
            layout = np.full((self.adata.n_obs, 2), np.nan, np.float32)
            layout[cells] = points
            store(self.data, self.mod, obsm={field: layout})
