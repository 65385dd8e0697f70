"""The thresholds that decide what the RNA shows. Sizes, step counts and numerical floors stand where they are used."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DosageThresholds:
    """By step: the mixture, calibration, evidence, malignancy, segments, the search, novelty, doubt and genes."""

    # One copy in five, in a window where half of the genes follow dosage.
    least_change: float = 0.1
    # The part of a change in dose that shows in the expression of a window.
    usual_response: float = 0.6

    # The chance that any latent factor is taken to follow the clones when none does.
    false_link_rate: float = 1e-3

    # The log likelihood ratio by which the clones must explain the cells better than no dosage does.
    least_evidence: float = 15.0
    least_evidence_per_cell: float = 0.02

    # Neighbouring genes differ together from the nearest normal types, also without any change of dose.
    reference_inflation: float = 1.5
    least_log_change: float = 0.15
    # The root mean square log ratio at which a group is as likely malignant as not, by each of two estimates.
    segment_aneuploidy: float = 0.07
    covariance_aneuploidy: float = 0.085
    aneuploidy_doubt: float = 0.08

    # About the log of the number of possible segments, as in the modified BIC of Zhang and Siegmund (2007).
    segment_cost: float = 8.0
    # Shorter runs cost more: they are many, and a few genes of a cell state can make one.
    short_segment: int = 6

    # Two clones lie this many standard deviations of a typical cell apart, so that nine cells in ten can be placed.
    least_separation: float = 2.5
    # Segments hold only a part of a difference, so classes merge at a smaller distance than they split at.
    least_distance: float = 2.0
    # The log likelihood ratio by which two groups must beat one; the direction was chosen on the same cells.
    least_gain: float = 20.0
    # Other lineages that spread along a split by this part of its variance make it a cell state.
    recurring_share: float = 0.25
    # The size of a new clone.
    fewest_clone_cells: int = 5
    least_clone_share: float = 0.01

    # How far a group may lie from its clone's profile, in distances from that clone to the next.
    farthest_offset: float = 1.5
    # A clone's DNA cells must hold a subclone at this part of its fraction in the RNA, and beyond the errors of calls.
    least_agreement: float = 0.8
    least_subclone: float = 0.2

    # A sister of a tenth of a clone's cells shifts its mean by this, and its test errs once in a thousand.
    least_shift: float = 0.02
    sister_deviations: float = 3.1
    # The part of its variance at which the clone's DNA cells are taken to hold it.
    explained_by_dna: float = 0.25

    # The DNA's fractions count as at most this many cells, unless the RNA is from a sample with others altogether.
    telling_dna_cells: float = 100.0
    other_fractions: float = 0.2

    within_clone_share: float = 0.9
    # With many cells even a slight departure from dosage is significant.
    mostly_explained: float = 0.8


THRESHOLDS = DosageThresholds()
