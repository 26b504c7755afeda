"""Reading a run's history findings from its stored outputs."""

from featureproof.pipeline.cache import release_cache
from featureproof.pipeline.steps.tables import read_findings


def list_findings(shop, day):
    """Execute the run of `day`, and return the history findings of all its tables."""
    context = shop.run_night(day).context
    try:
        return read_findings(context)
    finally:
        release_cache(context.run_id)
