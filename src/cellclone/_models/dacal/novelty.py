"""Tell which groups of new cells a reference has never seen."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from .profiles import PSEUDOCOUNT, Profiles, marker_strength

# A group is new if it departs this much further than the query's typical one. The cap serves a mostly new query.
_ABOVE_TYPICAL, _ALWAYS_NOVEL = 0.35, 2.4
_CANDIDATES = 8
# No group counts for more than this many cells in the batch's effect, so that one large new type cannot set it.
_FACTOR_CELLS, _FACTOR_ROUNDS = 30, 3


def _shares(profiles: Profiles, depth: float) -> Profiles:
    """Put every group at one depth."""
    totals = (profiles.counts / profiles.exposures).sum(axis=1, keepdims=True)
    return replace(profiles, exposures=profiles.exposures * totals / depth)


def _departures(query: Profiles, known: Profiles, known_types: NDArray[np.intp]) -> NDArray[np.float64]:
    """Score how far each group is from the nearest known profile, beyond what the query's batch explains.

    A state of a known type adds genes to it. Another type also lacks some of its genes, and points another way.
    """
    depth = min((profiles.counts / profiles.exposures).sum(axis=1).mean() for profiles in (query, known))
    query, known = _shares(query, depth), _shares(known, depth)
    rates, factors = known.counts / known.exposures, np.ones_like(query.counts)
    centre = np.average(np.log1p(rates), axis=0, weights=np.sqrt(known.sizes))
    directions = normalize(np.log1p(rates) - centre)

    def likeness() -> NDArray[np.floating]:
        return normalize(np.log1p(query.counts / query.exposures / factors) - centre) @ directions.T

    for _ in range(_FACTOR_ROUNDS):
        table = likeness()
        best, fit = table.argmax(axis=1), table.max(axis=1).clip(0.05)
        trust = (fit / fit.max()) ** 4 * np.minimum(1, _FACTOR_CELLS / query.sizes)
        # The batch's effect on a group comes from groups of other types, so a new type cannot explain itself away.
        weights = (known_types[best, None] != known_types[best]) * trust
        seen, foreseen = weights @ query.counts, weights @ (rates[best] * query.exposures)
        factors = (seen + PSEUDOCOUNT) / (foreseen + PSEUDOCOUNT)

    table, levels, variances = likeness(), known.log2_levels(), query.log2_variances()
    both_ways = np.stack([query.log2_levels(), replace(query, exposures=query.exposures * factors).log2_levels()])
    markers = []
    for group, nearest in enumerate(np.argsort(-table)[:, :_CANDIDATES]):
        changes = both_ways[:, group, None] - levels[nearest]
        margins = 2 * np.sqrt(variances[group])
        gained, lost = (marker_strength((sign * changes).min(axis=0) - margins) for sign in (1, -1))
        markers.append((gained + lost).min())
    return np.array(markers) * (1 - table.max(axis=1))


def novel_groups(
    query: Profiles, query_types: NDArray[np.intp], reference: Profiles, reference_types: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Mark the query's subtypes that the reference lacks. The arrays hold each subtype's type, numbered without gaps.

    The type that the query's own clustering gives a subtype must be new too, or the subtype is only a state.
    """
    whole_types = reference.summed(reference_types)
    known = Profiles(*map(np.concatenate, zip(vars(reference).values(), vars(whole_types).values(), strict=True)))
    known_types = np.r_[reference_types, : len(whole_types.sizes)]
    by_subtype, by_type = (_departures(groups, known, known_types) for groups in (query, query.summed(query_types)))
    threshold = min(float(np.median(by_subtype)) + _ABOVE_TYPICAL, _ALWAYS_NOVEL)
    return np.minimum(by_subtype, by_type[query_types]) > threshold
