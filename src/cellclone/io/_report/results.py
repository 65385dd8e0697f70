"""Find the results in an object, and the samples of their cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from anndata import AnnData
from mudata import MuData

from ..._data.fits import Fit, fit_behind, stored_fits
from ..._data.labels import check_current
from ..._data.modalities import modalities, modality, obs_labels, slots_of
from ..._data.multimodal import new_mudata
from ..._data.options import as_list
from ..._data.samples import SAMPLE_COLUMNS, sample_column
from .._chosen_genes import Genes


@dataclass(frozen=True)
class Choices:
    """The options of `write_report` that shape its sections."""

    sample_key: str | None
    time_key: str | None
    genes: Genes
    gene_symbols: str | None


@dataclass(frozen=True)
class Result:
    """What a call of `tl.<method>` left in the modality `mod`. `data` is a stand-in, which plots may write to.

    It is the `whole` of the data, unless the result is a MuData's own, whose slots it then holds as an AnnData.
    """

    method: str
    data: AnnData | MuData
    mod: str
    fit: Fit
    choices: Choices
    whole: AnnData | MuData

    @property
    def adata(self) -> AnnData:
        """The cells."""
        return self.fit.adata

    @property
    def key(self) -> str:
        """The column with their labels."""
        return self.fit.key

    @property
    def sample_key(self) -> str | None:
        """The column with their samples, if there is one."""
        named = self.choices.sample_key, self.fit.params.get("sample_key"), *self.fit.batch_keys
        return sample_column(self.adata.obs, *named)

    @property
    def n_samples(self) -> int:
        """The number of samples, which is 0 if the cells have none on record."""
        return 0 if self.sample_key is None else len(obs_labels(self.adata, self.sample_key).categories)


def _whole(data: AnnData | MuData, columns: list[str]) -> AnnData | MuData:
    """Return a stand-in for the data, whose modalities get those of the `columns` that only the MuData has."""
    parts = {mod: AnnData(**slots_of(adata)) for mod, adata in modalities(data).items()}
    if not isinstance(data, MuData):
        return parts[""]
    whole, own = new_mudata(parts), data.obs[~data.obs_names.duplicated()]
    for adata in parts.values():
        for column in columns:
            if column in own and column not in adata.obs:
                adata.obs[column] = own[column].reindex(adata.obs_names).array
    whole.obs = own.reindex(whole.obs_names)
    whole.uns.update(data.uns)
    return whole


def _holders(data: AnnData | MuData, whole: AnnData | MuData) -> list[tuple[AnnData | MuData, str]]:
    """Return an object and a modality for each place that can hold results, a MuData's own slots included."""
    if not isinstance(data, MuData):
        return [(whole, "")]
    embeddings = {name: values for name, values in data.obsm.items() if name.startswith("X_")}
    own = AnnData(obs=data.obs.copy(), obsm=embeddings, uns=dict(data.uns))
    return [*((whole, mod) for mod in data.mod), (own, "")]


def _methods_and_keys(adata: AnnData) -> Iterator[tuple[str | None, str]]:
    yield from ((fit.method, fit.key) for fit in stored_fits(adata) if fit.method != "map_query")
    # A mapping in format 1 does not name its method.
    for key in (name.removesuffix("_mapping") for name in adata.uns if name.endswith("_mapping")):
        if f"{key}_novel" in adata.obs and key not in adata.uns:
            yield "map_query", key


def _check_columns(results: list[Result], choices: Choices) -> None:
    for option, slot in {"sample_key": "obs", "time_key": "obs", "gene_symbols": "var"}.items():
        columns = list(dict.fromkeys(column for result in results for column in getattr(result.adata, slot)))
        if (column := getattr(choices, option)) not in (None, *columns):
            raise KeyError(f"There is no column {column!r} in `{slot}`. Set `{option}` to one of {columns}.")


def find_results(
    data: AnnData | MuData, keys: str | Sequence[str] | None, methods: list[str], choices: Choices
) -> list[Result]:
    """Return the results with these `keys`, in the order of their `methods`. Outdated ones are refused."""
    columns = [column for column in (choices.sample_key, choices.time_key, *SAMPLE_COLUMNS) if column]
    results, whole = [], _whole(data, columns)
    for holder, mod in _holders(data, whole):
        adata = modality(holder, mod)
        for method, key in _methods_and_keys(adata):
            if method in methods and key in adata.obs:
                results.append(Result(str(method), holder, mod, fit_behind(adata, key), choices, whole))
    found = list(dict.fromkeys(result.key for result in results))
    if not found:
        calls = ", ".join(f"`cc.tl.{method}`" for method in methods)
        raise ValueError(f"The data hold no result to report. Run one of {calls} first.")
    wanted = found if keys is None else as_list(keys)
    if not wanted or not set(wanted) <= set(found):
        raise KeyError(f"The data have the results {found}, and not {wanted}. Set `keys` to some of those.")
    results = [result for result in results if result.key in wanted]
    _check_columns(results, choices)
    for result in results:
        check_current(result.data, result.fit)
    return sorted(results, key=lambda result: methods.index(result.method))
