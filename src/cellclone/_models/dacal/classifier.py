"""Cut the hierarchy of mixture components into subtypes and types, and label any cell."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import cdist, squareform

from ..._arrays.blocks import CACHED_ENTRIES, row_slices
from ..._arrays.labels import indicator, mean_by_label, number_by_size
from ..hierarchy import contract, cut
from ..runtime import parallel_map
from ..serialise import stored
from .config import THRESHOLDS
from .mixture import Gaussians, log_joint, softmax

Labels = NDArray[np.intp]


@dataclass(frozen=True)
class Components:
    """Gaussians in a whitened embedding, the `linkage` that merges them, and where that is cut by default."""

    whitening: NDArray[np.float32] = stored("whitening")
    gaussians: Gaussians = stored("gaussians")
    linkage: NDArray[np.float64] = stored("linkage")
    n_types: int = stored("n_types")
    n_subtypes: int = stored("n_subtypes")
    temperature: float = stored("temperature")
    heights_are_probabilities: bool = stored("heights_are_probabilities")
    between_types: float = stored("between_types", default=THRESHOLDS.between_types)
    most_doubt: float = stored("most_doubt", default=THRESHOLDS.most_doubt)


@dataclass(frozen=True)
class Classifier:
    """A cut of the components. One that belongs to a subtype without cells has the subtype -1, and is not used."""

    components: Components = stored("components")
    subtype_of_component: Labels = stored("subtype_of_component")
    type_of_subtype: Labels = stored("type_of_subtype")

    def hierarchy(self) -> NDArray[np.float64]:
        """Return the linkage of the subtypes."""
        return contract(self.components.linkage, self.subtype_of_component)

    def _support(self) -> NDArray[np.float32]:
        """Return how firmly each component in use belongs to its type.

        That is low if the resamples and the merge rule doubt the merges that put it there or the split that keeps it
        there, or if it lies between two types, as doublets and dying cells do.
        """
        components, used = self.components, self.subtype_of_component >= 0
        if not components.heights_are_probabilities or len(self.type_of_subtype) == 1:
            return np.ones(used.sum(), np.float32)
        types, gaussians = self.type_of_subtype[self.subtype_of_component[used]], components.gaussians[used]
        weights = indicator(types).toarray() * np.exp(gaussians.log_weights)
        weights /= weights.sum(axis=1, keepdims=True)
        distances = cdist(weights @ gaussians.means, gaussians.means, "sqeuclidean")
        # In units of each type's variance: that between its components, and 1 a dimension within them.
        distances /= (weights * distances).sum(axis=1, keepdims=True) + len(components.whitening)
        heights = mean_by_label(squareform(cophenet(components.linkage))[np.ix_(used, used)], types)
        own = weights > 0

        def against_next(remoteness: NDArray[np.float64]) -> NDArray[np.float64]:
            return (remoteness * own).sum(axis=0) / (np.where(own, np.inf, remoteness).min(axis=0) + 1e-6)

        odds = heights / (1 - heights + 1e-6)
        by_merges = odds.sum(axis=0, where=own) + against_next(odds)
        ratios = np.square(np.maximum(by_merges, against_next(distances) / components.between_types))
        return (1 - components.most_doubt * ratios / (ratios + 1)).astype(np.float32)

    def __call__(self, embedding: NDArray[np.float32]) -> tuple[Labels, NDArray[np.float32]]:
        """Return each cell's subtype within its likeliest type, and the confidence in that type."""
        components, used = self.components, self.subtype_of_component >= 0
        coefficients = [part / components.temperature for part in components.gaussians[used].coefficients()]
        to_subtypes = indicator(self.subtype_of_component[used]).T.toarray()
        to_types = indicator(self.type_of_subtype).T.toarray()
        supported = self._support()[:, None] * (to_subtypes @ to_types)
        subtypes, confidence = np.empty(len(embedding), np.intp), np.empty(len(embedding), np.float32)

        def label(rows: slice) -> None:
            posterior = softmax(log_joint(embedding[rows] @ components.whitening, *coefficients))
            by_subtype = posterior @ to_subtypes
            types = (by_subtype @ to_types).argmax(axis=1)
            subtypes[rows] = (by_subtype * to_types.T[types]).argmax(axis=1)
            confidence[rows] = (posterior @ supported)[np.arange(len(types)), types]

        parallel_map(label, row_slices(len(embedding), len(to_subtypes), CACHED_ENTRIES))
        return subtypes, confidence.clip(max=1)

    def numbered_by_size(self, subtypes: Labels) -> tuple["Classifier", Labels]:
        """Renumber types by their sizes among these cells, and subtypes within them. Return the cells' subtypes too."""
        types = number_by_size(self.type_of_subtype[subtypes])
        by_size = number_by_size(subtypes)
        numbered = np.unique(types * (by_size.max() + 1) + by_size, return_inverse=True)[1]
        new_subtype = np.full(len(self.type_of_subtype) + 1, -1)
        new_subtype[subtypes] = numbered
        type_of_subtype = np.empty(numbered.max() + 1, np.intp)
        type_of_subtype[numbered] = types
        renumbered = replace(
            self, subtype_of_component=new_subtype[self.subtype_of_component], type_of_subtype=type_of_subtype
        )
        return renumbered, numbered


def cut_components(components: Components, embedding: NDArray[np.float32], n_clusters: int | None) -> Classifier:
    """Group the components into subtypes and types that each win some of these cells."""
    used = np.ones(len(components.linkage) + 1, bool)
    while True:
        if n_clusters is not None and n_clusters > used.sum():
            raise ValueError(
                f"`n_clusters={n_clusters}` is more than the {used.sum()} groups that the mixture found. "
                "Ask for fewer, or run `cc.tl.dacal` with a higher `truncation`."
            )
        linkage = contract(components.linkage, np.where(used, used.cumsum() - 1, -1))
        # By default the height of a cut holds, so that an empty group is not made up for by a further split.
        n_types, n_subtypes = (
            len(np.unique(cut(components.linkage, count)[used]))
            for count in (components.n_types, components.n_subtypes)
        )
        n_types = n_clusters or n_types
        subtype_of_component = np.full(len(used), -1)
        subtype_of_component[used] = cut(linkage, max(n_types, n_subtypes))
        type_of_subtype = np.empty(subtype_of_component.max() + 1, np.intp)
        type_of_subtype[subtype_of_component[used]] = cut(linkage, n_types)
        classifier = Classifier(components, subtype_of_component, type_of_subtype)
        occupied = np.isin(subtype_of_component, classifier(embedding)[0])
        if np.array_equal(occupied, used):
            return classifier
        used = occupied
