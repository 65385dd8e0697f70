"""Tell which groups of new cells a reference has never seen, by the markers and the chord of the merge rule."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from sklearn.preprocessing import normalize

from ..._arrays.labels import sum_by_label
from .config import THRESHOLDS
from .counts import Counts
from .profiles import Profiles, chord, log2_levels, two_way_markers

Table = NDArray[np.floating]


class _Side(NamedTuple):
    """The groups of the query or of the reference: their counts per cell, the variances of their levels, and sizes."""

    rates: Table
    variances: Table
    sizes: NDArray


def _filled_up(known: Profiles, types: NDArray[np.intp]) -> Profiles:
    """Add its type's counts to a subtype until it has one a gene. With fewer, it would match any cells at all."""
    per_gene, same_type = known.counts.mean(axis=1), types[:, None] == types
    borrowed = ((1 - per_gene) / (same_type @ per_gene + 1e-12)).clip(0, 1)
    weights = np.eye(len(types)) + borrowed[:, None] * same_type
    return Profiles(weights @ known.counts, weights @ known.exposures, known.sizes)


def _sides(cells: Counts, labels: NDArray[np.intp], known: Profiles) -> tuple[_Side, _Side]:
    """Describe the groups of new cells and the known subtypes, at the depth of the shallower side."""
    counts, sizes = sum_by_label(cells.values, labels), np.bincount(labels)
    known_rates = known.counts / known.exposures
    depth = min(counts.sum() / sizes.sum(), known_rates.sum(axis=1).mean())
    rates, known_rates = normalize(counts, "l1") * depth, normalize(known_rates, "l1") * depth

    # A gene that a few cells hold most of is no surer than those few cells.
    scatter = np.maximum(sum_by_label(cells.values.power(2), labels) - counts**2 / sizes[:, None], counts) + 1
    per_count = depth / (counts.sum(axis=1, keepdims=True) + 1)
    variances = scatter * np.square(per_count / (rates + THRESHOLDS.off_counts) / np.log(2))
    # A subtype of a few cells would excuse any difference, so it gets no more doubt than one that can be trusted.
    doubt = np.minimum(1, known.sizes[:, None] / THRESHOLDS.telling_cells)
    known_variances = doubt * known.log2_variances() * np.square(known_rates / (known_rates + THRESHOLDS.off_counts))
    return _Side(rates, variances, sizes), _Side(known_rates, known_variances, known.sizes)


def _mixtures(wholes: Table, parts: Table) -> Table:
    """Return the shares of the `parts`, which sum to 1, that come closest to each of the `wholes`."""
    # The parts' gaps from the whole should cancel. The last equation only fixes the scale of the solution.
    target = np.r_[np.zeros(parts.shape[1]), 1]
    return normalize([nnls(np.c_[parts - whole, np.ones(len(parts))].T, target)[0] for whole in wholes], "l1")


def _distant(new: _Side, known: _Side, types: NDArray[np.intp]) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Mark the groups that are further from their nearest subtype than a protocol could move them. Return that too."""
    levels, known_levels = log2_levels(new.rates), log2_levels(known.rates)
    centre = np.average(known_levels, axis=0, weights=np.sqrt(known.sizes))
    cosines = normalize(levels - centre) @ normalize(known_levels - centre).T
    nearest = cosines.argmax(axis=1)
    markers = two_way_markers(levels - known_levels[nearest], np.sqrt(new.variances + known.variances[nearest]))
    # Noise alone turns a cell or two away from every subtype.
    distances = markers * np.square(chord(cosines.max(axis=1))) * new.sizes / (new.sizes + 1)
    # A protocol moves all types. If little of the query and little of the reference match, it is no excuse for them.
    near = distances < THRESHOLDS.novel_distance
    # A type too small for two components may be a blend of rare cells, and whole tissues would otherwise pass for it.
    trust = np.minimum(1, np.bincount(types, known.sizes) / (2 * THRESHOLDS.telling_cells))[types[nearest]]
    for _ in distances:  # Each group that drops out lowers the limit for the rest.
        matched = known.sizes[np.unique(nearest[near])].sum() / known.sizes.sum()
        overlap = matched + np.average(near * trust, weights=new.sizes)
        near &= distances < THRESHOLDS.novel_distance * overlap
    return ~near, nearest


def _unexplained(new: _Side, known: _Side, nearest: NDArray[np.intp]) -> tuple[Table, Table]:
    """Compare each group with its relatives in the query, which have the same batch effect.

    Return the strength of its markers against both them and the reference, and how far the reference holds the group.
    Every match is a mixture, so that a state between two others is nothing new.
    """
    logs, known_logs = np.log1p(new.rates), np.log1p(known.rates)
    groups = _mixtures(known_logs, logs)
    batch_effect = np.average(groups @ logs - known_logs, axis=0, weights=known.sizes)
    subtypes = _mixtures(logs - batch_effect, known_logs)
    # A relative must lead the mixture of its own subtype, or the parts of a new type would hide each other.
    relatives, matches = np.eye(len(logs)), np.flatnonzero(groups.argmax(axis=1)[nearest] == np.arange(len(logs)))
    for group in range(len(logs)):
        if len(others := matches[matches != group]):
            relatives[group] = _mixtures(logs[[group]], logs[others]) @ np.eye(len(logs))[others]

    # The reference holds a group if it shows the step from the relatives, or the group fills subtypes or many cells.
    steps, known_steps = logs - relatives @ logs, (subtypes - relatives @ subtypes) @ known_logs
    shown = np.sum(steps * known_steps, axis=1) / (np.square(steps).sum(axis=1) + 1e-12)
    mutual = subtypes * groups.T
    # A mixture gives any relative a trace of the cells, which the square discounts.
    fractions = mutual @ known.sizes / known.sizes.sum()
    held = np.max([shown, mutual.sum(axis=1), np.square(fractions / THRESHOLDS.held_fraction)], axis=0)

    levels = log2_levels(new.rates)
    changes, own = levels - log2_levels(subtypes @ known.rates), levels - log2_levels(relatives @ new.rates)
    agreed = changes.clip(np.minimum(own, 0), np.maximum(own, 0))
    return two_way_markers(agreed, np.sqrt(new.variances + np.square(subtypes) @ known.variances)), held


def novel_groups(
    cells: Counts, labels: NDArray[np.intp], known: Profiles, types: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Mark the groups of cells, of bounded depth, that are of none of the `known` subtypes of these `types`."""
    new, reference = _sides(cells, labels, _filled_up(known, types))
    distant, nearest = _distant(new, reference, types)
    markers, held = _unexplained(new, reference, nearest)
    # The groups of other types show how closely this query can fit. One imagined group that does not fit at all keeps
    # a few cells from setting that standard.
    standards = np.r_[markers, np.inf]
    sizes = [np.r_[new.sizes * (types[nearest] != own), THRESHOLDS.telling_cells] for own in types[nearest]]
    usual = np.array([np.quantile(standards, 0.5, weights=np.sqrt(own), method="inverted_cdf") for own in sizes])
    # A group that the reference holds must fit twice as badly as usual, and one that it lacks only worse.
    return distant | (1 + markers > (1 + usual) * (1 + held))
