"""Turn the samples and conditions of cells into the design of a comparison."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def design_matrix(units: pd.DataFrame, reference: str) -> tuple[NDArray[np.float64], list[str]]:
    """Return the design for rows of `sample` and `condition`, and the conditions that its first columns stand for.

    Samples that occur in several conditions, as a donor before and after treatment does, are compared with themselves.
    """
    conditions = [name for name in units["condition"].unique() if name != reference]
    effects = np.column_stack([units["condition"] == name for name in conditions])
    paired = units["sample"][units["sample"].duplicated()].unique()
    if len(paired) == 1 and units["sample"].nunique() > 1:
        raise ValueError(
            f"The sample {paired[0]!r} has cells in several conditions, and no other has. Give each sample one "
            "condition, or name the column of donors in `sample_key` if they all have several."
        )
    baselines = pd.get_dummies(units["sample"].astype(str)) if len(paired) else np.ones((len(units), 1))
    design = np.hstack([effects, baselines], dtype=float)
    replicates = units["condition"].value_counts()
    if replicates.min() < 2 or len(design) <= design.shape[1]:
        raise ValueError(
            f"The condition {replicates.idxmin()!r} has no replicates, so its effect cannot be told from the variation "
            "between samples. Cells are no replicates: name a `sample_key` with two or more samples in each condition."
        )
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise ValueError(
            f"Some conditions share no sample with {reference!r}, while other samples are paired. Test the paired "
            "conditions and the others apart, on subsets of the cells."
        )
    return design, conditions
