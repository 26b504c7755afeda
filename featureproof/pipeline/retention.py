"""Deleting expired state. The ledger, the served scores and the source histories are kept permanently."""

import logging
from itertools import pairwise

import pyarrow as pa

from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.graph import get_steps
from featureproof.pipeline.outputs import find_output, get_output_path
from featureproof.pipeline.step_names import MODEL
from featureproof.pipeline.steps.features import get_feature_file_name
from featureproof.pipeline.steps.model import ModelOutput
from featureproof.pipeline.steps.tables import list_table_files
from featureproof.promotion.transitions import get_champion_lineage
from featureproof.storage.files import delete_all_except
from featureproof.storage.ledger import Ledger
from featureproof.storage.prediction_log import PredictionLog
from featureproof.storage.records import ChampionChange, LiveTest, ModelVersion
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.errors import FeatureproofError

RECENT_VERSION_COUNT = 30
RECENT_RUN_COUNT = 10
"""All models of this many runs are kept for the skew check, however many challengers there are."""
SERVED_VALUE_RETENTION = 30 * DAY

_logger = logging.getLogger("featureproof")


def prune_state_directory(context: RunContext) -> None:
    """Delete expired data and compact the prediction log. The caller holds the state lock.

    This follows failed runs too, so an error is logged and never raised.
    """
    for prune in (_delete_unused_files, _compact_prediction_log):
        try:
            prune(context)
        except (FeatureproofError, OSError, pa.ArrowException) as error:
            _logger.warning(
                "%s was not fully pruned, and the next night will try again: %s", context.state_path, error
            )


def _compact_prediction_log(context: RunContext) -> None:
    log = PredictionLog(context.state_directory.prediction_log_path)
    log.compact(context.run_timestamp - SERVED_VALUE_RETENTION)


def _delete_unused_files(context: RunContext) -> None:
    directory, definition = context.state_directory, load_state(context).plan.merged_definition
    model = find_output(context, MODEL, ModelOutput)  # a resumed run may still commit its versions
    uncommitted_files = {version.file for version in model.versions} if model else set()
    delete_all_except(
        directory.models_directory, _list_retained_models(directory.open_ledger()) | uncommitted_files
    )
    retained_artifacts = {
        "steps": {get_output_path(context, name).name for name in get_steps(context)},
        "tables": {file_name for name in definition.tables for file_name in list_table_files(name)},
        "features": {get_feature_file_name(definition.graph, name) for name in definition.features},
    }
    for name, file_names in retained_artifacts.items():
        delete_all_except(directory.artifacts_directory / name, file_names)
    for name in ("artifacts", "history", "scores", "baselines"):
        for temporary_file in (directory.path / name).rglob(".*.draft"):  # left by a killed run
            temporary_file.unlink()


def _list_retained_models(ledger: Ledger) -> set[str]:
    """Return the files of recent versions, the champion, rollback targets and each test's last challenger."""
    lineage = get_champion_lineage(ledger.list_records(ChampionChange))
    numbers = {change.version for change in lineage[-2:]}
    for previous, change in pairwise(lineage):
        numbers |= {previous.version, change.version} if change.cause != "refit" else set()
    numbers |= set({test.number: test.challenger_version for test in ledger.list_records(LiveTest)}.values())
    versions = ledger.list_records(ModelVersion)
    numbers |= {version.version for version in versions[-RECENT_VERSION_COUNT:]}
    recent_dates = sorted({version.run_date for version in versions})[-RECENT_RUN_COUNT:]
    numbers |= {version.version for version in versions if version.run_date in recent_dates}
    numbers |= {gain.previous_version for gain in ledger.get_realized_gains() if gain.is_running}
    return {version.file for version in versions if version.version in numbers}
