"""Write the `uns` entry of a fit, and read it back. Every call learns from here what an earlier fit meant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from numpy.typing import ArrayLike, NDArray

from .._models.serialise import checksum, from_arrays, to_arrays
from .migration import upgraded_model
from .modalities import modality, obs_labels, select_features
from .options import as_list

Model = TypeVar("Model")

FORMAT_VERSION = 2
FINE_LEVELS = {"scgal": "subclone", "dacal": "subtype"}
_LEVEL_SUFFIXES = ("_subclone", "_subtype", "_clade")


def fit_entry(
    method: str, params: Mapping[str, Any], model: Any = None, *, mask: pd.Series | None = None, **reports: Any
) -> dict[str, Any]:
    """Build `uns[key_added]`.

    Later calls read `layer`, `use_raw` and `batch_key` from `params`. `mask` is the user's `mask_var`, indexed by the
    features' names. The `reports`, such as the loss history, are for users and play no part in prediction.
    """
    features = None if mask is None else {"names": mask.index.astype(str), "used": mask}
    entry = to_arrays({"method": method, "params": params, "features": features, **reports})
    return _with_model(entry, model)


def user_mask(var: pd.DataFrame, mask_var: str | ArrayLike | None) -> pd.Series | None:
    """Return the `mask` for `fit_entry`.

    The informative bins of `pp.prepare_dna` are no mask to remember: the others hold the events that all clones share.
    """
    mask = select_features(var, mask_var)
    only_a_selection = isinstance(mask_var, str) and mask_var == "informative"
    return None if mask is None or only_a_selection else pd.Series(mask, var.index)


def _with_model(entry: Mapping[str, Any], model: Any) -> dict[str, Any]:
    arrays = {} if model is None else to_arrays(model)
    return {**entry, "format_version": FORMAT_VERSION, "model": arrays, "checksum": checksum(arrays)}


def _is_entry(entry: object) -> bool:
    return isinstance(entry, Mapping) and "method" in entry and "format_version" in entry


@dataclass(frozen=True)
class Fit:
    """What is known of the call that wrote `obs[key]`. For labels of another source, `entry` is empty."""

    adata: AnnData
    key: str
    entry: Mapping[str, Any]

    @property
    def method(self) -> str | None:
        """The name of the `tl` function."""
        return self.entry.get("method")

    @property
    def params(self) -> Mapping[str, Any]:
        """The options of the call."""
        return self.entry.get("params", {})

    @property
    def batch_keys(self) -> list[str]:
        """The batch columns of the call."""
        return [str(column) for column in as_list(self.params.get("batch_key"))]

    @property
    def fine_key(self) -> str | None:
        """The column of subclones or subtypes, if the data have it."""
        columns = (f"{self.key}_{level}" for level in FINE_LEVELS.values())
        return next((column for column in columns if column in self.adata.obs), None)

    @property
    def outliers(self) -> NDArray[np.bool_]:
        """Which cells are flagged now."""
        return self.flags("outlier")

    def flags(self, name: str) -> NDArray[np.bool_]:
        """Return a Boolean column of the fit, such as "novel". It is false throughout if there is none."""
        flags = self.adata.obs.get(f"{self.key}_{name}")
        # Joining data with and without the column turns it into text.
        return np.zeros(self.adata.n_obs, bool) if flags is None else flags.isin([True, "True"]).to_numpy(bool)

    def matrix(self, layer: str | None = None, use_raw: bool = False, option: str = "layer") -> tuple[str | None, bool]:
        """Return the `layer` and `use_raw` to read: those given, or else the fit's. The layer "X" asks for `X`."""
        if layer == "X" and "X" not in self.adata.layers:
            return None, use_raw
        if layer is not None or use_raw:
            return layer, use_raw
        fitted = self.params.get("layer")
        if fitted is not None and fitted not in self.adata.layers:
            raise KeyError(
                f"obs[{self.key!r}] was fitted on layers[{fitted!r}], which the data no longer have. Set `{option}` to "
                "the layer that holds those values now, or to 'X'."
            )
        # `raw.to_adata()` moves the raw matrix to `X`.
        return fitted, bool(self.params.get("use_raw")) and self.adata.raw is not None

    def features(self, var: pd.DataFrame) -> NDArray[np.bool_] | None:
        """Return which features of `var` the fit's `mask_var` allowed, or `None` if it had none."""
        if "features" not in self.entry:
            return None
        names, used = pd.Index(self.entry["features"]["names"]), np.asarray(self.entry["features"]["used"], bool)
        current = var.index.astype(str)
        renamed = not current.isin(names).all()
        if len(current) == len(names) and (renamed or current.equals(names)):
            return used
        if not (mask := current.isin(names[used])).any():
            raise ValueError(
                f"None of the features that obs[{self.key!r}] was fitted on, such as {names[used][0]!r}, is in the "
                f"data. Restore their names, or run `cc.tl.{self.method}` again."
            )
        return mask

    def model(self, kind: type[Model]) -> Model:
        """Rebuild the stored model, in whichever released format it was written."""
        damaged = f"The model in uns[{self.key!r}] is damaged"
        if self.entry["format_version"] == 1:
            try:
                return from_arrays(kind, upgraded_model(self.entry, self.adata, self.key))
            except (IndexError, KeyError, TypeError, ValueError) as error:
                raise ValueError(f"{damaged} ({error!r}). Fit it again.") from error
        if not np.array_equal(self.entry.get("checksum", -1), checksum(self.entry.get("model"))):
            raise ValueError(f"{damaged}: it does not match its checksum. Fit it again.")
        return from_arrays(kind, self.entry["model"])

    def updated(self, model: Any, **reports: Any) -> dict[str, Any]:
        """Return the entry with another model, as after a new cut, and with these reports in place of its own."""
        return _with_model({**self.entry, **to_arrays(reports)}, model)

    def fine_names(self, n_fine: int) -> pd.Index:
        """Return the name of each of the model's fine clusters: its number, unless the entry has `fine_names`."""
        return pd.Index(self.entry.get("fine_names", np.arange(n_fine))).astype(str)

    def coarse_names(self, parents: NDArray[np.integer]) -> pd.Categorical:
        """Return the present name of the type or clone of each fine cluster, whose fitted one is in `parents`.

        That is the commonest label of its cells or, if none is left, of its siblings' cells.
        """
        names, order = pd.Series(parents.astype(str), dtype=object), pd.Index(np.unique(parents).astype(str))
        if self.fine_key is not None and self.key in self.adata.obs:
            fine, coarse = obs_labels(self.adata, self.fine_key), obs_labels(self.adata, self.key)
            commonest = pd.crosstab(fine, coarse).idxmax(axis=1).astype(object)
            own = pd.Series(commonest.reindex(self.fine_names(len(parents))).to_numpy(), dtype=object)
            siblings = own.groupby(parents).transform("first")
            names = own.where(own.notna(), siblings.where(siblings.notna(), names))
            order = coarse.categories.append(order).unique()
        return pd.Categorical(names, order).remove_unused_categories()


def _fit_at(adata: AnnData, key: str) -> Fit:
    """Return the fit in `uns[key]`, or else the mapping that wrote `obs[key]`."""
    entries = [adata.uns[name] for name in (key, f"{key}_mapping") if _is_entry(adata.uns.get(name))]
    entry = entries[0] if entries else {}
    if entry and not any(np.array_equal(entry["format_version"], known) for known in (1, FORMAT_VERSION)):
        raise ValueError(
            f"uns[{key!r}] has format version {entry['format_version']}, and this cellclone reads versions up to "
            f"{FORMAT_VERSION}. Upgrade cellclone, or fit the model again."
        )
    return Fit(adata, key, entry)


def read_fit(adata: AnnData, key: str, methods: Sequence[str]) -> Fit:
    """Return the fit in `uns[key]`, which one of `methods` must have written."""
    calls = " or ".join(f"`cc.tl.{method}`" for method in methods)
    if key not in adata.uns:
        raise KeyError(f"There is no fitted model in uns[{key!r}]. Run {calls} first, or name its `key_added`.")
    if not _is_entry(adata.uns[key]) or adata.uns[key]["method"] not in methods:
        raise ValueError(f"uns[{key!r}] is damaged, or is not a model from {calls}. Fit the model again.")
    return _fit_at(adata, key)


def fit_holder(data: AnnData | MuData, key: str, mod: str | None) -> str | None:
    """Name the modality that has the fit `key`: `mod`, or else the first. `None` stands for the object itself."""
    if not isinstance(data, MuData) or (mod is not None and key in modality(data, mod).uns):
        return mod
    if _is_entry(data.uns.get(key)):
        return None
    return mod or next((name for name, adata in data.mod.items() if key in adata.uns), next(iter(data.mod)))


def stored_fits(adata: AnnData) -> list[Fit]:
    """Return every fit in `uns`."""
    return [Fit(adata, key, entry) for key, entry in adata.uns.items() if _is_entry(entry)]


def _determines(source: pd.Series, column: pd.Series) -> bool:
    """Tell whether cells with one label in `source` all have one label in `column`."""
    sources, columns = (pd.factorize(labels, use_na_sentinel=False)[0].astype(np.int64) for labels in (source, column))
    return len(pd.unique(sources * len(columns) + columns)) == len(pd.unique(sources))


def fit_behind(adata: AnnData, column: str) -> Fit:
    """Return the fit that wrote `obs[column]`, or whose labels that column only renames or merges."""
    fitted = [fit.key.removesuffix("_mapping") for fit in stored_fits(adata)]
    flagged = [name.removesuffix("_outlier") for name in map(str, adata.obs) if name.endswith("_outlier")]
    keys = [key for key in dict.fromkeys([*fitted, *flagged]) if key in adata.obs or key in fitted]
    for key in (column, *(column.removesuffix(suffix) for suffix in _LEVEL_SUFFIXES)):
        if key in keys:
            return _fit_at(adata, key)
    for suffix in ("", *_LEVEL_SUFFIXES) if column in adata.obs else ():
        for key in keys:
            if key + suffix in adata.obs and _determines(adata.obs[key + suffix], adata.obs[column]):
                return _fit_at(adata, key)
    coarse = next((key for suffix in _LEVEL_SUFFIXES if (key := column.removesuffix(suffix)) != column), column)
    return Fit(adata, coarse, {})


def check_replaceable(adata: AnnData, key: str, method: str) -> None:
    """Refuse to replace the fit of another method, whose other fields would be left behind."""
    if _is_entry(entry := adata.uns.get(key)) and entry["method"] != method:
        raise ValueError(f"uns[{key!r}] holds the result of `cc.tl.{entry['method']}`. Pass another `key_added`.")
