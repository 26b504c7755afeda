"""The table step: read a source, validate it, and add it to its history only if it passed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from featureproof.datasets.loader import LoadConfig, LoadedTables, load_tables
from featureproof.datasets.outcomes import get_watermark, list_gaps
from featureproof.datasets.stalls import STALLED_SHARE
from featureproof.execution.catalog import TableCatalog
from featureproof.execution.resolution import ResolvedTable
from featureproof.ingestion.absences import GRACE_PERIOD_DAYS
from featureproof.ingestion.findings import HistoryFinding
from featureproof.pipeline.cache import get_cache
from featureproof.pipeline.context import RunContext, get_completed_run, load_state
from featureproof.pipeline.outputs import CheckedOutput, get_output_path, read_output
from featureproof.pipeline.step_names import get_table_step
from featureproof.storage.artifacts import Artifact
from featureproof.storage.parquet import read_parquet, write_batches
from featureproof.transforms.core.digests import slugify
from featureproof.transforms.core.durations import DAY
from featureproof.transforms.core.timestamps import to_datetime

GAP_WARNING_DAYS = 28
"""How long a gap is reported after its end, or after the first snapshot if that is later."""


@dataclass(frozen=True)
class TableOutput(CheckedOutput):
    """All fields but `results` keep their defaults if the table failed validation."""

    fingerprint: str = ""
    """A digest of the table's versions."""
    row_count: int = 0
    """The number of versions."""
    findings: list[HistoryFinding] = field(default_factory=list)
    """What the history shows against the table's declaration.

    In a replay this includes the replay's own snapshot, from its first run on: those runs' rows have their
    late values filled in, which would let a leaking feature win.
    """
    warnings: list[str] = field(default_factory=list)


def ingest_table(context: RunContext, name: str) -> TableOutput:
    """Validate the source of table `name` and, if it passes, store its history and its versions."""
    # The history is about to be replaced, so an earlier output must not outlive a failure of this step.
    get_output_path(context, get_table_step(name)).unlink(missing_ok=True)
    tables, stored_paths = _open_tables(context)
    stored_paths.names.discard(name)
    report = tables.validate_table(name)
    if not report.passed:
        return TableOutput(list(report.results))
    table, written = tables.resolve_table(name), get_cache(context.run_id).snapshots.artifacts
    if name not in written or written[name][0] is not table:
        _write_history(context, tables, name)
        written[name] = table, _write_versions(context, name, table)
    warnings = _list_warnings(tables, name)
    return TableOutput(list(report.results), table.fingerprint, table.version_count, table.findings, warnings)


def load_stored_tables(context: RunContext) -> LoadedTables:
    """Return the tables as their steps stored them. Each is opened on first use, never from its source."""
    return _open_tables(context)[0]


def load_catalog(context: RunContext) -> TableCatalog:
    return load_stored_tables(context).catalog


def read_table_outputs(context: RunContext) -> dict[str, TableOutput]:
    """Return every table's output by table name. Raises unless all of them passed validation."""
    names = load_state(context).plan.merged_definition.tables
    return {name: read_output(context, get_table_step(name), TableOutput) for name in names}


def read_findings(context: RunContext) -> list[HistoryFinding]:
    return [finding for output in read_table_outputs(context).values() for finding in output.findings]


def get_versions_artifact(context: RunContext, name: str) -> Artifact:
    """Return the versions file of table `name`, which this process must have ingested."""
    return get_cache(context.run_id).snapshots.artifacts[name][1]


def list_table_files(name: str) -> tuple[str, str]:
    """Return the file names under `artifacts/tables` of the versions and of a rerun's history."""
    return f"{slugify(name)}.parquet", f"{slugify(name)}.history.parquet"


class _HistoryPaths(Mapping[str, Path]):
    """The verified history file of each table in `names`, which this process has not ingested itself."""

    def __init__(self, context: RunContext, names: Iterable[str]) -> None:
        self._context, self.names = context, set(names)

    def __getitem__(self, name: str) -> Path:
        read_output(self._context, get_table_step(name), TableOutput)
        return _get_history_path(self._context, name)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _open_tables(context: RunContext) -> tuple[LoadedTables, _HistoryPaths]:
    """Return one loader per process, so that all steps share its worker pool and its indexes."""
    state, cache = load_state(context), get_cache(context.run_id)

    def create_loader() -> tuple[LoadedTables, _HistoryPaths]:
        config = LoadConfig(
            state.create_reader(),
            context.state_directory,
            context.reread_at or context.observed_at,
            state.file.config.compute,
            context.run_timestamp,
        )
        paths = _HistoryPaths(context, state.plan.merged_definition.tables)
        return load_tables(config, on_failure="raise", cache=cache.snapshots.tables, stored=paths), paths

    return cache.get_or_compute(LoadedTables, create_loader)


def _is_live_rerun(context: RunContext) -> bool:
    return not context.is_replay and get_completed_run(context) is not None


def _get_history_path(context: RunContext, name: str) -> Path:
    """Return the path of the history that includes this run's snapshot.

    A second snapshot of a completed live run would make the next run's rows look late, so it is kept out of
    the permanent history.
    """
    if _is_live_rerun(context):
        return context.state_directory.artifacts_directory / "tables" / list_table_files(name)[1]
    return context.state_directory.get_history_path(name)


def _write_history(context: RunContext, tables: LoadedTables, name: str) -> None:
    directory = context.state_directory
    if directory.mode is None:
        directory.open_ledger().set_setting("mode", context.mode)
    tables.write_history(name, _get_history_path(context, name))
    if not directory.get_history_path(name).exists():
        tables.write_history(name, directory.get_history_path(name))


def _write_versions(context: RunContext, name: str, table: ResolvedTable) -> Artifact:
    path = context.state_directory.artifacts_directory / "tables" / list_table_files(name)[0]
    metadata = {"fingerprint": table.fingerprint}
    write_batches(path, table.iter_version_batches(), metadata, durable=False)
    tail = table.versions.load_partition(table.versions.count - 1).to_frame()
    return Artifact(
        path,
        tail,
        metadata,
        unloaded_row_count=table.version_count - len(tail),
        read=partial(read_parquet, path),
    )


def _list_warnings(tables: LoadedTables, name: str) -> list[str]:
    """Return warnings for an incomplete export, and for a stall or a gap in the table of label events."""
    definition, warnings = tables.reader.definition, []
    if missing_count := tables.get_snapshots(name).assessment.missing_count:
        warnings.append(
            f"{name} lacks {missing_count:,} rows that it had, so its export looks incomplete. "
            "Those rows still count, and newer labels are not trained on. "
            f"If they do not return within {GRACE_PERIOD_DAYS} days, they count as deleted."
        )
    label = definition.question.label
    has_label_events = label and label.events and label.events.of.partition(".")[0] == name
    if has_label_events and (watermark := get_watermark(tables.catalog, name)).is_stalled:
        warnings.append(
            f"{name} has under {STALLED_SHARE:.0%} of its usual rows after "
            f"{to_datetime(watermark.timestamp, definition.timezone):%Y-%m-%d}, "
            "so later labels do not settle. Check the job that exports it."
        )
    return warnings + (_list_gap_warnings(tables, name) if has_label_events else [])


def _list_gap_warnings(tables: LoadedTables, name: str) -> list[str]:
    snapshots = tables.get_snapshots(name)
    first_snapshot = log.snapshots[0] if (log := snapshots.assessment.log) else snapshots.observed_at
    return [
        f"{name} has under {STALLED_SHARE:.0%} of its usual rows from "
        f"{to_datetime(gap.start, 'UTC'):%Y-%m-%d} to {to_datetime(gap.end - DAY, 'UTC'):%Y-%m-%d}, "
        "so labels that span those days are left out. If the export lost those rows, backfill them."
        for gap in list_gaps(tables.catalog, name)
        if snapshots.observed_at - max(gap.end, first_snapshot) <= GAP_WARNING_DAYS * DAY
    ]
