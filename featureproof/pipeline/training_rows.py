"""Training sets whose stateless features are loaded from the feature steps' outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.dataset import load_dataset
from featureproof.pipeline.steps.features import load_feature_values
from featureproof.training.training_set import TrainingSet
from featureproof.transforms.core.columns import Mask, take_rows


@dataclass(frozen=True, eq=False)
class TrainingRows:
    context: RunContext
    training_set: TrainingSet
    mask: Mask
    """The prediction rows that `training_set` contains."""
    _loaded_features: set[str] = field(default_factory=set)

    def load_features(self, names: Iterable[str]) -> TrainingSet:
        """Return `training_set`, with the stored values of `names` and of their upstream features."""
        for name, frame in load_feature_values(self.context, names).items():
            if name not in self._loaded_features:
                self.training_set.scope.set_feature_values(name, take_rows(frame, self.mask))
                self._loaded_features.add(name)
        return self.training_set

    def exclude_rows(self, excluded: Mask) -> TrainingRows:
        """Return these rows without `excluded`, which is a mask over `training_set`."""
        if not excluded.any():
            return self
        mask = self.mask.copy()
        mask[np.flatnonzero(mask)[excluded]] = False
        return TrainingRows(self.context, self.training_set.take_rows(~excluded), mask)


def load_settled_rows(context: RunContext) -> TrainingRows:
    """Return the rows whose labels are usable at the run timestamp, before any exclusion."""

    def build_rows() -> TrainingRows:
        dataset = load_dataset(context)
        training_set = TrainingSet.from_dataset(dataset, load_state(context).plan.unit)
        return TrainingRows(context, training_set, dataset.labels.is_usable_at(dataset.timestamp))

    return get_cache(context.run_id).get_or_compute(TrainingRows, build_rows)
