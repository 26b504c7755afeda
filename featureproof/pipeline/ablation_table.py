"""An `AblationReport` as JSON data, as a DataFrame and as Markdown."""

import re
from typing import Any

import pandas as pd

from featureproof.config.yaml_formatting import format_flow_value
from featureproof.pipeline.ablate import AblationReport
from featureproof.promotion.traffic import list_offline_winners
from featureproof.stats.effect import Effect, format_gain, format_interval, format_relative_gain
from featureproof.storage.records import CandidateDecision
from featureproof.tracking.run_spec import escape_markdown

EFFECT_COLUMNS = ["gain", "gain_low", "gain_high", "relative_gain"]
COLUMN_TYPES = {"passed": "bool", **dict.fromkeys(EFFECT_COLUMNS, "float64"), "reason": "str", "state": "str"}
HEADINGS = ["Candidate", "Verdict", "Gain", "Relative", "Interval", "Why"]

_UNDECIDED_STATES = ("queued", "underpowered")


class AblationFrame(pd.DataFrame):
    """A DataFrame whose notebook display has formatted gains and whole reasons."""

    def _repr_html_(self) -> str:
        formatters = dict.fromkeys(EFFECT_COLUMNS, format_gain) | {"relative_gain": format_relative_gain}
        # Jupyter would typeset the text between two dollar signs.
        classes = ["featureproof-ablation", "tex2jax_ignore", "mathjax_ignore"]
        table = self.to_html(formatters=formatters, na_rep="", classes=classes, border=0)
        return f"<style>table.featureproof-ablation :is(td, th) {{text-align: left}}</style>\n{table}"


def has_passed(decision: CandidateDecision) -> bool:
    """Whether the candidate has passed the offline stage, and has not failed since."""
    return bool(list_offline_winners([decision])) or decision.state in ("testing", "promoted")


def is_rejected(decision: CandidateDecision) -> bool:
    """Whether the candidate has failed. One that lacks the data for a verdict has not."""
    return not has_passed(decision) and decision.state not in _UNDECIDED_STATES


def to_json_data(report: AblationReport) -> dict[str, Any]:
    """Return what `featureproof ablate --json` prints."""
    return {
        "night": report.run_date,
        "champion": report.champion_version,
        "candidates": {
            name: _summarize_decision(decision) | {"tuned_params": decision.evidence.tuned_params}
            for name, decision in report.decisions.items()
        },
        "warnings": report.warnings,
    }


def to_frame(report: AblationReport) -> AblationFrame:
    """Return one row per candidate. The gains of a candidate that was not measured are NaN."""
    rows = [_summarize_decision(decision) for decision in report.decisions.values()]
    index = pd.Index(list(report.decisions), dtype="str", name="candidate")
    return AblationFrame(pd.DataFrame(rows, index, list(COLUMN_TYPES)).astype(COLUMN_TYPES))


def format_title(report: AblationReport) -> str:
    version = report.champion_version
    baseline = f"the champion, version {version}" if version else "the file's features (there is no champion)"
    return f"Candidates against {baseline}, as of the night of {report.run_date}"


def format_cells(decision: CandidateDecision) -> list[str]:
    """Return the plain text under each of `HEADINGS`."""
    gains = ["", "", ""]
    if metrics := decision.evidence.ablation:
        interval = format_interval(Effect(metrics.gain, metrics.gain_low, metrics.gain_high))
        gains = [format_gain(metrics.gain), format_relative_gain(metrics.relative_gain), interval]
    verdict = "passed" if list_offline_winners([decision]) else decision.state
    return [decision.candidate, verdict, *gains, _format_reason(decision)]


def format_markdown(report: AblationReport) -> str:
    """Return a table for a pull request comment, in which users' text is not markup."""
    rows = [[_escape_cell(cell) for cell in format_cells(decision)] for decision in report.decisions.values()]
    table = "\n".join(f"| {' | '.join(row)} |" for row in [HEADINGS, ["---"] * len(HEADINGS), *rows])
    warnings = [f"**Warning:** {_escape_cell(warning)}" for warning in report.warnings]
    return "\n\n".join([f"**{format_title(report)}**", table if rows else "There are none.", *warnings])


def _escape_cell(text: str) -> str:
    """Return `text` on one line, escaped also for GitHub's tables, strikethrough, math and bare links."""
    return re.sub(r"[|~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", escape_markdown(" ".join(text.split())))


def _summarize_decision(decision: CandidateDecision) -> dict[str, Any]:
    effect = {name: getattr(decision.evidence.ablation, name, None) for name in EFFECT_COLUMNS}
    return {
        "passed": has_passed(decision),
        **effect,
        "reason": _format_reason(decision),
        "state": decision.state,
    }


def _format_reason(decision: CandidateDecision) -> str:
    params = decision.evidence.tuned_params
    if params is None:
        return decision.reason
    result = (
        f"Tuned options: {format_flow_value(params)}." if params else "No trial beat the baseline's options."
    )
    return f"{decision.reason} {result}"
