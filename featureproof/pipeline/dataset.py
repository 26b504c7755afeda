"""The dataset that the table, row and label steps have stored."""

from functools import cached_property

from featureproof.datasets.labels import Labels
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext
from featureproof.pipeline.run_dataset import RunDataset
from featureproof.pipeline.steps.labels import load_labels, to_labels
from featureproof.pipeline.steps.rows import load_rows
from featureproof.pipeline.steps.tables import load_catalog
from featureproof.transforms.engine.scope import Scope


class StoredDataset(RunDataset):
    """Loads its rows and labels on first use, where `Dataset` computes them."""

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.inputs, load_rows(self.context).frame)

    @cached_property
    def labels(self) -> Labels:
        return to_labels(load_labels(self.context).frame)


def load_dataset(context: RunContext) -> StoredDataset:
    return get_cache(context.run_id).get_or_compute(
        StoredDataset, lambda: StoredDataset(load_catalog(context), context)
    )
