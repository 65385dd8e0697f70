"""Tell the groups that are only noise, or other groups at a wrong ploidy, from those with events of their own."""

import numpy as np
from numpy.typing import NDArray

from ..._arrays.labels import members
from ..._arrays.sampling import probe_rows
from ..._genome.karyotype import ploidy
from .clones import CloneMixture
from .evidence import clarity
from .likelihood import LEAST_ERROR
from .ploidy import fraction_where, nearest_multiples, residuals, scaled
from .windows import PLOIDY_SLACK, SHORT_RUN


def own_events(
    values: NDArray[np.int8], mixture: CloneMixture, subclones: NDArray[np.intp], factors: NDArray[np.float32]
) -> float:
    """Return the fraction of the genome in which cells share a departure from their `subclones`, at their `factors`.

    Where a subclone's own cells dissent, the true state may lie between two whole ones, so a departure counts less.
    """
    sites = mixture.features.sites
    clear = np.zeros(len(sites.starts))
    for track in (sites.totals, sites.minor)[: sites.n_tracks]:
        balance = residuals(values[:, track], scaled(mixture.profiles[subclones, track], factors)).sum(axis=0)
        agreement = np.abs(balance) / (len(values) + 1) - mixture.dissent[subclones, track].mean(axis=0)
        shared = clarity(np.maximum(agreement, 0))
        changes = np.diff(np.sign(balance * shared), prepend=0) != 0
        event = np.cumsum(changes | sites.windows.opens_chromosome[sites.starts])
        # Short events do not count, since other bins or another caller move each breakpoint a little.
        clear = np.maximum(clear, shared * (np.bincount(event, sites.segment_length)[event] > SHORT_RUN))
    return float(clear @ sites.segment_length)


def _noise_to_outweigh(mixture: CloneMixture, group: int, others: NDArray[np.intp]) -> float:
    """Return a group's errors and short runs if they are far above those of the `others`, and else 0.

    Early S phase adds less: twice the usual short runs, which, unlike a clone's short events, differ between cells.
    """
    errors, usual_errors = mixture.error_rates[group], np.median(mixture.error_rates[others])
    short_runs, usual_runs = mixture.short_runs[group], np.median(mixture.short_runs[others])
    is_noisy = errors > mixture.thresholds.outlier_limit(usual_errors, strict=True)
    is_replicating = min(short_runs - 2 * usual_runs, errors - usual_errors) > 2 * LEAST_ERROR
    return float(errors + short_runs) if is_noisy or is_replicating else 0


def _is_incoherent(cells: NDArray[np.int8], mixture: CloneMixture, group: int, others: NDArray[np.intp]) -> bool:
    """Tell whether a group's cells differ from each other by more than from a calmer group, at any ploidy."""
    sites = mixture.features.sites
    profiles = mixture.profiles[:, sites.totals]
    nearest = np.full(len(cells), ((profiles[others] != profiles[group]) @ sites.segment_length).argmin())
    at_own_ploidy = nearest, np.ones(len(cells), np.float32)
    at_another = nearest_multiples(cells[:, sites.totals], profiles[others], sites.segment_length)
    for sources, factors in (at_own_ploidy, at_another):
        noise = _noise_to_outweigh(mixture, group, others[np.unique(sources)])
        if noise and own_events(cells, mixture, others[sources], factors) < noise:
            return True
    return False


def _is_miscalled(cells: NDArray[np.int8], mixture: CloneMixture, group: int, others: NDArray[np.intp]) -> bool:
    """Tell whether a group's cells are cells of the `others` at another ploidy, with no events of their own."""
    sites, thresholds, sizes = mixture.features.sites, mixture.thresholds, mixture.groups.sizes
    states, profiles = cells[:, sites.totals], mixture.profiles[:, sites.totals]
    nearest, factors = nearest_multiples(states, profiles[others], sites.segment_length)
    sources, factor = others[nearest], np.median(factors, keepdims=True)
    # Rounding hides odd states, so a true ancestor fits as well as a miscall does. Miscalls are fewer.
    misfits = (residuals(profiles[group], scaled(profiles[others], factor)) != 0) @ sites.segment_length
    n_descendants = sizes[others[misfits < misfits.min() + thresholds.outlier_margin]].sum()
    if factor % 1 > 0 and sizes[group] >= thresholds.most_halved * n_descendants:
        return False
    error_rate = float(mixture.error_rates[group])
    needed = thresholds.least_divergence(sizes[group], sizes.sum(), error_rate, thresholds.subclone_divergence)
    errors = fraction_where(residuals(states, scaled(profiles[sources], factors)) != 0, states, sites.segment_length)
    return bool(np.median(errors) < error_rate + max(needed, error_rate / 2))


def real_groups(mixture: CloneMixture, values: NDArray[np.int8], labels: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Mark the groups that are no artefact of others. A normal genome never is."""
    sites, sizes, error_rates = mixture.features.sites, mixture.groups.sizes, mixture.error_rates
    samples = [values[rows[probe_rows(len(rows))]] for rows in members(labels)]
    real = np.ones(len(mixture), bool)
    for group in np.argsort(-sizes, kind="stable"):
        calmer = np.flatnonzero(real & (sizes > sizes[group]) & (error_rates < error_rates[group]))
        if len(calmer) and not mixture.normal[group]:
            real[group] = not _is_incoherent(samples[group], mixture, group, calmer)
    # Of a genome and its exact double, the double goes first: reads cannot show it.
    ploidies = ploidy(mixture.profiles[:, sites.totals], sites.segment_length)
    for group in np.argsort(-ploidies, kind="stable"):
        lower, higher = ploidies * PLOIDY_SLACK < ploidies[group], ploidies > ploidies[group] * PLOIDY_SLACK
        for others in (np.flatnonzero(real & lower), np.flatnonzero(real & higher)):
            if len(others) and real[group] and not mixture.normal[group]:
                real[group] = not _is_miscalled(samples[group], mixture, group, others)
    return real
