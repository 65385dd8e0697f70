"""The greedy agglomeration that both methods share."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist

from cellclone._models.hierarchy import agglomerate


def complete_linkage(distances):
    def merge(group, other):
        distances[group] = distances[:, group] = np.maximum(distances[group], distances[other])

    return agglomerate(len(distances), lambda groups: distances[np.ix_(groups, groups)], merge)


@given(st.integers(2, 20), st.integers(0, 1000))
def test_the_largest_distance_as_the_cost_gives_scipys_complete_linkage(n_points, seed):
    points = np.random.default_rng(seed).normal(size=(n_points, 3))
    np.testing.assert_allclose(complete_linkage(cdist(points, points)), hierarchy.complete(points))


def test_tied_costs_give_a_tree_that_scipy_can_cut_at_any_count():
    linkage = complete_linkage(np.ones((5, 5)))
    assert [hierarchy.fcluster(linkage, count, "maxclust").max() for count in range(1, 6)] == [1, 2, 3, 4, 5]


def test_groups_of_infinite_cost_stay_apart():
    distances = np.array([[0, np.inf, 2], [np.inf, 0, np.inf], [2, np.inf, 0]])
    assert complete_linkage(distances).tolist() == [[0, 2, 2, 2]]
    assert complete_linkage(np.zeros((1, 1))).shape == (0, 4)
