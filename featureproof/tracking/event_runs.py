"""The parent MLflow run of a ledger event: a completed or failed pipeline run, a rollback or a retry."""

from collections.abc import Mapping
from typing import Any

from featureproof.io.clock import get_current_timestamp
from featureproof.reporting.events import LedgerEvent
from featureproof.reporting.model_charts import render_importance_chart, render_selection_chart
from featureproof.storage.ledger import Ledger
from featureproof.storage.records import (
    RECORD_TAGS,
    CandidateDecision,
    ChampionChange,
    ModelVersion,
    RunCompleted,
    RunFailed,
)
from featureproof.storage.serialization import to_stored_dict
from featureproof.tracking.run_spec import (
    MlflowRunSpec,
    Writer,
    build_description_tag,
    create_csv_writers,
    create_json_writer,
    create_text_writer,
)
from featureproof.training.model import Model
from featureproof.transforms.core.digests import slugify


def build_event_run(event: LedgerEvent, ledger: Ledger, models: Mapping[int, Model]) -> MlflowRunSpec:
    """Return the run of `event`. `models` has the versions that it trained, except pruned ones."""
    last_record, mode = event.records[-1], ledger.get_setting("mode") or "live"
    tags = {"mode": mode, "night": event.run_date}
    files = {
        "ledger.json": create_json_writer(
            [{"record": RECORD_TAGS[type(record)], **to_stored_dict(record)} for record in event.records]
        )
    }
    if isinstance(last_record, RunCompleted):
        return _build_completed_run(event, last_record, ledger, models, tags, files)
    start = get_current_timestamp() // 1000
    if isinstance(last_record, RunFailed):
        tags |= {"kind": "failure"} | build_description_tag(*last_record.message.splitlines())
        return MlflowRunSpec(event.key, f"{event.run_date} failed", start, tags, files=files, status="FAILED")
    if isinstance(last_record, ChampionChange):
        tags |= {"kind": "rollback"} | build_description_tag(last_record.reason)
        params = {"champion": last_record.version}
        return MlflowRunSpec(
            event.key, f"rollback to version {last_record.version}", start, tags, params, files=files
        )
    (retried,) = event.get_records(CandidateDecision)
    tags |= {"kind": "retry", "candidate": retried.candidate} | build_description_tag(retried.reason)
    params = {"attempt": retried.attempt}
    return MlflowRunSpec(event.key, f"retry of {retried.candidate}", start, tags, params, files=files)


def _build_completed_run(
    event: LedgerEvent,
    completed: RunCompleted,
    ledger: Ledger,
    models: Mapping[int, Model],
    tags: dict[str, str],
    files: dict[str, Writer],
) -> MlflowRunSpec:
    assert event.champion
    metadata, champion = completed.metadata, ledger.get_model_version(event.champion.version)
    params: dict[str, Any] = {
        "champion": champion.version,
        "features": ", ".join(champion.features),
        "fingerprint.definition": champion.fingerprint,
        "fingerprint.file": metadata.config_digest,
        **{
            f"fingerprint.tables.{slugify(name)}": table.fingerprint
            for name, table in metadata.tables.items()
        },
    }
    metrics: dict[str, float | None] = {
        **champion.metrics,
        "rows": metadata.row_count,
        "examples": metadata.training_row_count,
        "scored": metadata.scored_row_count,
        **{f"rows.{slugify(name)}": table.row_count for name, table in metadata.tables.items()},
        "warnings": len(metadata.warnings),
        "largest_drift": max(filter(None, metadata.drift.values()), default=0),
        "largest_skew": max((skew["share"] for skew in metadata.skew.values()), default=0),
    }
    files |= create_csv_writers(
        drift=[{"column": name, "index": value} for name, value in metadata.drift.items()],
        skew=[{"feature": name, **skew} for name, skew in metadata.skew.items()],
    )
    for version in event.get_records(ModelVersion):
        if model := models.get(version.version):
            files |= {
                f"version_{version.version}/{name}": write
                for name, write in _create_report_writers(model).items()
            }
            params |= _build_model_params(model)
    paragraphs = [
        *(
            f"Version {change.version} serves. {change.reason}"
            for change in event.get_records(ChampionChange)
        ),
        *(
            f"{decision.candidate} is {decision.state}. {decision.reason}"
            for decision in event.get_records(CandidateDecision)
        ),
        *(f"Warning: {warning}" for warning in metadata.warnings),
    ]
    tags |= {"kind": "night"} | build_description_tag(
        *paragraphs or [f"Version {champion.version} keeps serving."]
    )
    name = f"{completed.run_date} (run {event.rerun_count + 1})" if event.rerun_count else completed.run_date
    start = completed.run_timestamp if tags["mode"] == "replay" else metadata.observed_at
    return MlflowRunSpec(event.key, name, start // 1000, tags, params, {0: metrics}, files)


def _build_model_params(model: Model) -> dict[str, Any]:
    options = model.definition.model.model_dump(mode="json", exclude_none=True)
    options |= options.pop("params", {})
    return {"metric": model.task.metric} | {
        f"model.{slugify(name)}": value for name, value in options.items()
    }


def _create_report_writers(model: Model) -> dict[str, Writer]:
    """Return the writers of the model's importance, selection, calibration and missing-value reports."""
    metadata, steps = model.metadata, model.definition.selection
    dropped = {
        column: {"dropped_by": step.kind, "why": reason}
        for step, columns in zip(steps, metadata.dropped_columns, strict=False)
        for column, reason in columns.items()
    }
    selection = [
        {"feature": feature, "column": column, **dropped.get(column, {"dropped_by": "", "why": ""})}
        for feature, columns in metadata.feature_columns.items()
        for column in columns
    ]
    files = create_csv_writers(
        importance=sorted(metadata.importance, key=lambda column: -column["gain"]),
        selection=selection if steps else [],
        calibration=metadata.calibration,
        missing_values=metadata.missing_values,
    )
    if metadata.importance:
        files["importance.svg"] = create_text_writer(render_importance_chart(metadata.importance))
    if steps:
        drop_counts = [
            (step.kind, len(columns)) for step, columns in zip(steps, metadata.dropped_columns, strict=False)
        ]
        files["selection.svg"] = create_text_writer(render_selection_chart(len(selection), drop_counts))
    return files
