"""The parts of the dosage model, against known answers."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cellclone as cc
from cellclone._data.doses import read_doses
from cellclone._data.expression import Expression
from cellclone._models.dosage.fractions import fractions_from
from cellclone._models.dosage.relative_copies import clone_states
from cellclone._models.dosage.segments import Segmenter
from cellclone._models.dosage.support import RnaEvidence

CHROMOSOMES = np.repeat(np.arange(4), [40, 25, 3, 30])


@given(st.integers(0, 2**16), st.integers(0, 25), st.integers(5, 15), st.sampled_from([-0.5, 0.3, 1.0]))
def test_a_clear_segment_is_found_exactly(seed, start, length, change):
    truth = np.zeros(len(CHROMOSOMES))
    truth[start : start + length] = change
    noisy = truth + np.random.default_rng(seed).normal(0, 0.02, len(truth))
    found = Segmenter(CHROMOSOMES, np.ones(len(truth))).fit(noisy[None], 0.05**2, 1.0, 0.1)[0]
    np.testing.assert_allclose(found, truth, atol=0.04)


def test_noise_spikes_and_runs_across_chromosomes_are_no_segments():
    ratios = np.random.default_rng(0).normal(0, 0.1, (3, len(CHROMOSOMES)))
    ratios[1, 10] = 5
    ratios[2, 38:42] += 0.3
    assert not Segmenter(CHROMOSOMES, np.ones(len(CHROMOSOMES))).fit(ratios, 0.1**2, 1.5, 0.1).any()


def test_clones_differ_only_where_their_cells_do():
    shared = np.ones(len(CHROMOSOMES))
    shared[:20], shared[70:90] = 0.7, 1.45
    means = shared + np.random.default_rng(0).normal(0, 0.01, (2, len(shared))) + [[0.005], [-0.005]]
    means[1, 40:55] *= 1.3
    states = clone_states(means, np.array([200, 100]), 0.05, CHROMOSOMES)
    assert np.flatnonzero(states[1] != states[0]).tolist() == list(range(40, 55))
    assert (states[0, :20] == 1).all()
    assert (states[0, 70:90] > 2).all()


def test_fractions_are_unbiased_where_labels_would_not_be():
    rng = np.random.default_rng(0)
    places = rng.normal(size=5000) + 1.5 * (rng.random(5000) < 0.1)
    likelihoods = np.exp(-np.square(places[:, None] - [0, 1.5]) / 2)
    fractions, n_effective = fractions_from(likelihoods, np.full(2, np.inf))
    assert fractions[1] == pytest.approx(0.1, abs=0.02)
    assert 1000 < n_effective[1] < 2500
    assert fractions_from(likelihoods, np.full(2, 50.0))[1].max() < 50


@pytest.mark.parametrize("seed", range(2))
def test_rna_supports_true_clones_and_shuffled_rna_none(seed):
    sizes = {"n_cells": 30, "n_clones": 3, "n_rna_cells": 400, "n_genes": 1500, "bin_size": 2_000_000}
    mdata = cc.datasets.simulate_clones(**sizes, n_branch_events=5, rng=seed)
    rna, rng = mdata["rna"], np.random.default_rng(seed)
    dna = read_doses(mdata["dna"], "clone", None, "auto", rna.var, "hg19").in_genes
    miscalled = dna.copies[0, 0] + (np.abs(np.arange(len(dna.genes)) - 700) < 50)
    copies = np.vstack([dna.copies[0, :3], miscalled])

    def supports():
        placed = RnaEvidence.of(Expression(rna), dna.genes, dna.chromosomes, 0).among(copies)
        return {pair: placed.support(*pair) for pair in combinations(range(4), 2)}

    matching = supports()
    assert min(matching[pair] for pair in combinations(range(3), 2)) > 3 > matching[0, 3]
    rna.X = sparse.csr_matrix(rng.permuted(rna.X.toarray(), axis=0))
    assert max(supports().values()) < 3
