"""The tags that give each candidate's current state, on the one run that the Ablations view lists for it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from featureproof.reporting.effects import collect_effects
from featureproof.reporting.events import LedgerEvent
from featureproof.stats.effect import format_effect
from featureproof.storage.records import CandidateDecision, LiveTest, RealizedGain
from featureproof.tracking.candidate_runs import compute_test_key, find_candidate_runs
from featureproof.tracking.run_spec import DESCRIPTION_TAG, escape_markdown

CURRENT_TAG = "current"
"""`yes` on the run that represents a candidate now, and `no` on one that did before."""


@dataclass
class CandidateSummary:
    """The latest records about one evaluation of a candidate: from an ablation until the next one."""

    decision: CandidateDecision
    test: LiveTest | None = None
    test_run_key: str = ""
    realized_gain: RealizedGain | None = None
    is_current: bool = True

    def build_tags(self, find_run_link: Callable[[str], str | None]) -> dict[str, str]:
        """`find_run_link` returns the link to the run with a given key, or None if it has been deleted."""
        decision, test = self.decision, self.test
        effects = collect_effects(decision.evidence, self.realized_gain)
        tags = {
            CURRENT_TAG: "yes" if self.is_current else "no",
            "candidate": decision.candidate,
            "state": decision.state,
        }
        tags |= {f"{stage}_gain": format_effect(effect) for stage, effect in effects.items()}
        paragraphs = [escape_markdown(decision.reason)]
        if test:
            tags["live_test"] = f"{test.design} {test.number}"
            if end_date := test.expected_end_date if test.is_running else test.run_date:
                tags["test_end"] = end_date
            if link := find_run_link(self.test_run_key):
                paragraphs.insert(0, f"[Live test]({link}): {test.design}, {_describe_end(test)}.")
        return tags | {DESCRIPTION_TAG: "\n\n".join(paragraphs)}


def summarize_candidates(events: Iterable[LedgerEvent]) -> dict[str, CandidateSummary]:
    """Return the summary of each evaluation by the key of its run.

    That is its ablation's run or, for a candidate that has no ablation, such as a leak, its decision's.
    """
    summaries: dict[str, CandidateSummary] = {}
    current: dict[str, CandidateSummary] = {}
    for event in events:
        for decision, kind, key in find_candidate_runs(event):
            summary = current.get(decision.candidate)
            if summary and (kind is None or (kind == "decision" and decision.evidence.ablation)):
                summary.decision = decision
                continue
            if summary:
                summary.is_current = False
            summaries[key] = current[decision.candidate] = CandidateSummary(decision)
        for test in event.get_records(LiveTest):
            summary = current[test.candidate]
            summary.test, summary.test_run_key = test, compute_test_key(test, event)
        for gain in event.get_records(RealizedGain):
            for name in gain.candidates:
                current[name].realized_gain = gain
    return summaries


def _describe_end(test: LiveTest) -> str:
    if not test.is_running:
        return f"ended on {test.run_date}"
    return f"expected to end by {test.expected_end_date}" if test.expected_end_date else "running"
