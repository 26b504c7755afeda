"""A dataset with the time bounds of a pipeline run."""

from featureproof.datasets.dataset import Dataset
from featureproof.execution.catalog import TableCatalog
from featureproof.pipeline.context import RunContext


class RunDataset(Dataset):
    """Its prediction rows extend to the run timestamp, whether or not they can have a label."""

    def __init__(self, catalog: TableCatalog, context: RunContext) -> None:
        super().__init__(catalog, context.run_timestamp)
        self.context = context

    @property
    def known_until(self) -> int:
        return self.context.seen_until

    @property
    def max_as_of(self) -> int:
        return self.timestamp
