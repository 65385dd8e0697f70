"""Which inputs a command has, what they are called, and what the sheet of samples says of them."""

from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from ..io._metadata import new_columns
from ..io._originals import unused_name
from ..io._sheets import Sheet, read_sheet
from ._inputs import one_path_per_sample
from ._samples import sample_names


@dataclass(frozen=True)
class Grouping:
    """The columns of batches or samples that the user chose with `option`, if any, and the command's `default`."""

    option: str
    chosen: list[str] | None
    default: str

    @property
    def columns(self) -> list[str]:
        """The columns that are meant, whether or not they exist."""
        return [] if self.chosen == ["none"] else self.chosen or [self.default]

    def present(self, adata: AnnData) -> list[str]:
        """Return the columns to group by. The default may be absent, but not one that the user chose."""
        for column in self.columns:
            if self.chosen is not None and column not in adata.obs:
                raise KeyError(
                    f"There is no column {column!r} in `obs`. Set `{self.option}` to one of {list(adata.obs)}."
                )
        return [column for column in self.columns if column in adata.obs]


def by_sample(options: Namespace) -> Grouping:
    """Return the grouping of a command that has `--sample-key`."""
    return Grouping("sample_key", options.sample_key and [options.sample_key], "sample")


def by_batch(options: Namespace) -> Grouping:
    """Return the grouping of a command that has `--batch-key`."""
    return Grouping("batch_key", options.batch_key, "batch")


def _sheet_rows(sheet: Sheet, obs: pd.DataFrame, inputs: pd.Categorical) -> NDArray[np.integer]:
    """Return each cell's row: that of its input, or of its value in the column that the sheet and the data share."""
    if sheet.paths:
        return inputs.codes
    by_column = sheet.key in obs
    names = pd.Index(obs[sheet.key] if by_column else inputs).astype(object).map(str)
    rows = pd.Index(sheet.table[sheet.key].astype(object)).get_indexer(names)
    if (rows < 0).any():
        which = f"in obs[{sheet.key!r}]" if by_column else "among the inputs"
        raise ValueError(
            f"{sheet.source} has no row for {list(names[rows < 0].unique()[:5])} {which}. Its column {sheet.key!r} has "
            f"{list(sheet.table[sheet.key][:5])}. Add the rows, or head that column as one of {list(obs)}."
        )
    return rows


def _add_sheet(sheet: Sheet, adata: AnnData, inputs: pd.Categorical) -> None:
    table = sheet.table.iloc[_sheet_rows(sheet, adata.obs, inputs)].set_axis(adata.obs_names)
    for name, values in new_columns(adata.obs, table, sheet.source).items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            # The sheet's order is the user's, as of time points.
            values = values.cat.set_categories(list(sheet.table[name].dropna().unique())).cat.remove_unused_categories()
        adata.obs[name] = values.array


@dataclass(frozen=True)
class Study:
    """The `paths` of the inputs by their names."""

    paths: dict[str, Path]
    sheet: Sheet | None
    grouping: Grouping

    @classmethod
    def of(cls, options: Namespace, grouping: Grouping) -> "Study":
        """Take the inputs from the command line, or else from the sheet."""
        sheet = None if options.samples is None else read_sheet(options.samples, grouping.columns)
        listed = [] if sheet is None else sheet.paths
        if listed and options.input:
            raise ValueError(f"{options.samples} lists the inputs in a column of paths. Name no others beside it.")
        if not listed and not options.input:
            raise ValueError("There is no input. Name one, or give `samples` a sheet with a column 'path'.")
        paths = one_path_per_sample(listed or options.input)
        if sheet is None or not listed:
            return cls(dict(zip(sample_names(paths), paths, strict=True)), sheet, grouping)
        if len(paths) > len(listed):
            raise ValueError(f"A folder in {sheet.source} holds several matrices. Give each matrix a row of its own.")
        names = sample_names(paths) if sheet.key is None else list(sheet.table[sheet.key])
        return cls(dict(zip(names, paths, strict=True)), sheet, grouping)

    @property
    def files(self) -> list[Path]:
        """Everything that is read."""
        return [*self.paths.values(), *([] if self.sheet is None else [self.sheet.source])]

    def describe(self, adata: AnnData, sizes: Mapping[str, int]) -> pd.Categorical:
        """Add the sheet's columns to `obs`, record each cell's input, and return it.

        Several inputs are the batches or samples, unless the user or the sheet names columns for those.
        """
        inputs = pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), list(sizes.values())), list(sizes))
        if self.sheet is not None:
            _add_sheet(self.sheet, adata, inputs)
        if len(sizes) == 1:
            return inputs
        option, default = self.grouping.option, self.grouping.default
        in_sheet = self.sheet is not None and default in self.sheet.table
        if self.grouping.chosen is None and default in adata.obs and not in_sheet:
            raise ValueError(
                f"There is already a column {default!r} in `obs`. Pass `{option}={default!r}` to use it, or name a new "
                f"column with `{option}` to make each input a {default}."
            )
        absent = [column for column in self.grouping.columns if column not in adata.obs]
        is_named = self.sheet is not None and self.sheet.key is not None and bool(self.sheet.paths)
        if absent or not is_named:
            adata.obs[absent[0] if absent else unused_name("input", adata.obs)] = inputs
        return inputs
