"""The report: a self-contained HTML page built from the ledger and the champion's metadata."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from featureproof.config.document import resolve_project_path
from featureproof.evaluation.skew import SKEW_THRESHOLD
from featureproof.reporting import effects, gain_charts, model_charts
from featureproof.reporting.candidates import (
    build_candidate_progress,
    list_live_tests,
    list_pending_decisions,
)
from featureproof.reporting.feature_importance import rank_features
from featureproof.reporting.status import get_status
from featureproof.reporting.svg import format_number
from featureproof.reporting.webhook import ERROR_SETTING
from featureproof.stats.drift import DRIFT_THRESHOLD
from featureproof.stats.effect import Effect
from featureproof.storage.files import write_state_file
from featureproof.storage.records import CandidateDecision, ChampionChange, Record, RunCompleted
from featureproof.storage.serialization import to_stored_dict
from featureproof.storage.state_directory import StateDirectory
from featureproof.training.model import Model
from featureproof.transforms.core.errors import FeatureproofError


def write_report(path: Path, home: str | Path | None = None, out: Path | None = None) -> Path:
    """Write the report of the project file at `path` to `out`, by default `report.html`. Return its path."""
    status = get_status(path, home)
    state_directory = StateDirectory(Path(status["home"]))
    page = _load_template().render(
        _build_template_context(status, state_directory, resolve_project_path(path).parent)
    )
    with write_state_file(out or state_directory.report_path, durable=False) as temporary_path:
        temporary_path.write_text(page, "utf-8", errors="replace")
    return out or state_directory.report_path


def _build_template_context(
    status: dict[str, Any], state_directory: StateDirectory, project_directory: Path
) -> dict[str, Any]:
    ledger, candidates = state_directory.open_ledger(), status["candidates"]
    records = [record for _, record in ledger.list_records_after(0)]
    runs = [record for record in records if isinstance(record, RunCompleted)]
    recent_records = _list_records_of_last_run(records, status["night"])
    pending_decisions = list_pending_decisions(candidates, ledger.get_latest_decisions())
    notices = [*status["warnings"], ledger.get_setting(ERROR_SETTING)]
    model = None
    try:
        if ledger.champion:
            model = Model.load(
                state_directory.models_directory / ledger.get_model_version(ledger.champion.version).file,
                project_directory,
            )
    except FeatureproofError as error:  # which may be why the run failed
        notices.append(str(error))
    return status | {
        "run": runs[-1].metadata if runs else None,
        "champion_changes": _drop_rolled_back(
            [record for record in recent_records if isinstance(record, ChampionChange)]
        ),
        "recent_decisions": list(
            {
                record.candidate: record for record in recent_records if isinstance(record, CandidateDecision)
            }.values()
        ),
        "pending_decisions": pending_decisions,
        "notices": _drop_repeated_notices(filter(None, notices), pending_decisions.values()),
        "candidate_progress": build_candidate_progress(candidates, records),
        "offline_effects": {
            name: Effect(**entry["effects"]["offline"])
            for name, entry in candidates.items()
            if "offline" in entry["effects"]
        },
        "live_tests": list_live_tests(records),
        "model": model and model.metadata,
        "loss": model.task.loss_name if model else "loss",
        "importances": rank_features(model, runs) if model else [],
    }


def _list_records_of_last_run(records: Sequence[Record], run_date: str | None) -> Sequence[Record]:
    run_indices = [
        index
        for index, record in enumerate(records)
        if isinstance(record, RunCompleted) and record.run_date != run_date
    ]
    return records[run_indices[-1] + 1 :] if run_indices else records


def _drop_repeated_notices(notices: Iterable[str], decisions: Iterable[str]) -> list[str]:
    """Return the `notices` whose first sentence starts none of `decisions`. A reversed gain is in both."""
    first_sentences = {decision.partition(". ")[0] for decision in decisions}
    return [notice for notice in notices if notice.partition(". ")[0] not in first_sentences]


def _drop_rolled_back(champions: list[ChampionChange]) -> list[ChampionChange]:
    """Return `champions` from the last rollback on: the earlier ones no longer serve."""
    rollback_indices = [index for index, champion in enumerate(champions) if champion.cause == "rollback"]
    return champions[max(rollback_indices, default=0) :]


def _format_optional_number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else format_number(value, digits)


def _render_inline_code(text: str) -> Markup:
    """Return `text` as escaped HTML, with backtick spans as `<code>` elements."""
    parts = text.split("`") if text.count("`") % 2 == 0 else [text]
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )


def _format_name(name: str) -> str:
    return name.replace("_", " ")


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "effects": effects,
        "gain_charts": gain_charts,
        "model_charts": model_charts,
        "DRIFTED": DRIFT_THRESHOLD,
        "SKEWED": SKEW_THRESHOLD,
    }
    environment.filters |= {
        "to_stored_dict": to_stored_dict,
        "inline_code": _render_inline_code,
        "format_number": _format_optional_number,
        "format_effect": effects.format_optional_effect,
        "format_json": json.dumps,
        "format_count": "{:,}".format,
        "format_percent": "{:.1%}".format,
        "format_name": _format_name,
    }
    return environment.get_template("page.html")
