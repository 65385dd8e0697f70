"""Compare the fractions of labels between conditions, with samples as the replicates.

Each label's empirical logits are regressed on the design, as in propeller (Phipson et al. 2022). A sample's weight
allows both for the variation between replicates and for the counting of its cells, as in a random-effects
meta-regression with Knapp and Hartung's (2003) t-test.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats

_PRIOR_CELLS = 0.5


def compare_fractions(
    counts: pd.DataFrame, design: NDArray[np.float64], conditions: list[str], confidence: float
) -> pd.DataFrame:
    """Test the labels that are the columns of `counts`, for the `conditions` that are the first columns of `design`."""
    from statsmodels.regression.linear_model import OLS, WLS

    totals = counts.sum(axis=1).to_numpy()
    # A prior in proportion to the sample's size gives an absent label the same logit in every sample.
    prior = _PRIOR_CELLS * totals / totals.mean()
    rows = []
    for label, cells in counts.items():
        fractions = (cells.to_numpy() + prior) / (totals + 2 * prior)
        logits = special.logit(fractions)
        counting_variance = 1 / (totals * fractions.mean() * (1 - fractions.mean()))
        between_replicates = max(OLS(logits, design).fit().scale - counting_variance.mean(), 0)
        fit = WLS(logits, design, weights=1 / (between_replicates + counting_variance)).fit()
        # Replicates that happen to agree are still no surer than their counts allow.
        errors = np.sqrt(np.diag(fit.normalized_cov_params) * max(fit.scale, 1))
        distribution = stats.t(fit.df_resid)
        for condition, effect, error in zip(conditions, fit.params, errors, strict=False):
            reach = error * distribution.isf((1 - confidence) / 2)
            bounds = np.array([effect, effect - reach, effect + reach]) / np.log(2)
            rows.append((label, condition, *bounds, 2 * distribution.sf(abs(effect) / error)))
    table = pd.DataFrame(rows, columns=["label", "condition", "log2_odds_ratio", "lower", "upper", "pvalue"])
    return table.assign(qvalue=stats.false_discovery_control(table["pvalue"]))
