"""The outcome of a committed run, read from its stored outputs."""

from dataclasses import dataclass

import pandas as pd

from featureproof.pipeline.context import RunContext, load_state
from featureproof.pipeline.outputs import read_output
from featureproof.pipeline.step_names import COMMIT, SCORES
from featureproof.pipeline.steps.commit import CommitOutput
from featureproof.pipeline.steps.live_analysis import read_live_analysis
from featureproof.pipeline.steps.model import load_champion
from featureproof.pipeline.steps.scores import ScoresOutput, load_scores
from featureproof.promotion.verdict import Verdict
from featureproof.registry.deployment import DeployedModel
from featureproof.registry.project_state import ProjectState
from featureproof.storage.evidence import FeatureSkew
from featureproof.storage.records import Record


@dataclass(frozen=True, eq=False)
class RunResult:
    context: RunContext
    state: ProjectState
    """The project state at the start of the run."""
    records: list[Record]
    """What the run appended to the ledger: nothing, for an unchanged rerun."""
    champion: DeployedModel
    verdicts: list[Verdict]
    """The analysis of each test that was running."""
    scores: pd.DataFrame
    drift: dict[str, float]
    skew: dict[str, FeatureSkew]
    warnings: list[str]


def load_result(context: RunContext) -> RunResult:
    """Return the result of a committed run. Call it before the next run replaces the outputs."""
    commit, scores = read_output(context, COMMIT, CommitOutput), read_output(context, SCORES, ScoresOutput)
    ledger = context.state_directory.open_ledger(commit.ledger_revision)
    return RunResult(
        context=context,
        state=load_state(context),
        records=[record for _, record in ledger.list_records_after(context.ledger_revision)],
        champion=load_champion(context),
        verdicts=read_live_analysis(context).verdicts,
        scores=load_scores(context).frame,
        drift=scores.drift,
        skew=scores.skew,
        warnings=commit.warnings,
    )
