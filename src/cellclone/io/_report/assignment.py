"""The section on RNA cells that were assigned to the clones of DNA cells."""

import numpy as np
import pandas as pd
from mudata import MuData

from ... import pl, tl
from ..._data.labels import source_of
from ..._data.modalities import obs_labels
from ...pl._colors import label_colors
from . import parts
from .clones import add_fractions
from .results import Result
from .section import Section
from .words import listed, part_of

_UNASSIGNED = (
    "Normal cells show no change in copy number. Novel cells show changes that no clone of the DNA has. Doubtful "
    "cells could be from several clones, and still count towards the shares."
)
_DOSAGE = (
    "Lines are what each clone's DNA predicts, and dots are the expression of the cells assigned to it. The cells were "
    "assigned by this same expression, so agreement shows what the assignment rests on, and does not prove it."
)
_HOW_MANY = {
    "normal": "{} looked normal",
    "novel": "{} fitted no clone of the DNA",
    "doubtful": "{} gave too little evidence",
}


def _reasons(result: Result) -> pd.Categorical:
    """Return why each cell without a clone has none."""
    is_normal = result.adata.obs.get(f"{result.key}_p_normal", 0) > 0.5
    reasons = np.select([result.fit.flags("novel"), is_normal], ["novel", "normal"], "doubtful")
    return pd.Categorical(pd.Series(reasons).where(obs_labels(result.adata, result.key).isna()))


def _dna_source(result: Result) -> tuple[str, str] | None:
    """Return the modality and the column of the DNA's clones, if the data still hold them."""
    mod, column = source_of(result.fit) or ("", "")
    is_held = isinstance(result.data, MuData) and mod in result.data.mod and column in result.data.mod[mod].obs
    return (mod, column) if is_held else None


def _add_comparison(section: Section) -> None:
    result, source = section.result, _dna_source(section.result)
    in_rna = tl.clone_composition(result.data, clone_key=result.key, mod=result.mod).astype({"clone": str})
    in_rna = in_rna.set_index("clone").rename_axis("Clone")
    table = in_rna["n_cells"].map("{:,}".format).to_frame("RNA cells assigned")
    table["Share of tumour in RNA"] = parts.with_interval(in_rna).mask(in_rna["normal"], "normal cells")
    if source is not None:
        in_dna = tl.clone_composition(result.data, clone_key=source[1], mod=source[0]).astype({"clone": str})
        table["Share of tumour in DNA"] = parts.with_interval(in_dna.set_index("clone"))
    caption = "Shares have 95% intervals. Those in RNA weigh every cell's evidence, and not only the assigned cells."
    colors = label_colors(result.data, result.mod, result.key, list(table.index))
    section.add_table("The clones in RNA and DNA", caption, table, colors)
    if source is not None:
        options = {"rna_key": result.key, "rna_mod": result.mod, "dna_mod": source[0]}
        section.add_figure("Expression against copy number", _DOSAGE, pl.dosage, source[1], **options)


def describe(result: Result) -> Section:
    """Describe a result of `tl.assign_clones`."""
    section = Section(result, "Clones of the RNA cells", "clone")
    reasons, n_cells = _reasons(result), result.adata.n_obs
    n_assigned = int(reasons.isna().sum())
    assigned = part_of(n_assigned, n_cells) if n_assigned else "none"
    section.finding = f"Of {parts.cells_and_samples(result, 'RNA cell')}, {assigned} could be assigned to a clone."
    if others := [_HOW_MANY[reason].format(f"{count:,}") for reason, count in reasons.value_counts().items()]:
        section.finding += f" Of {'the others' if n_assigned else 'them'}, {listed(others)}."
    parts.add_cells(section)
    if n_assigned:
        _add_comparison(section)
        add_fractions(section)
    parts.add_set_aside(section, "Unassigned cells", _UNASSIGNED, reasons)
    return section
