"""Feature selection: steps that drop columns and give a reason for each."""

from typing import Annotated, get_args

from pydantic import Field

from featureproof.transforms.selection.backward import Backward
from featureproof.transforms.selection.constant import Constant
from featureproof.transforms.selection.correlation import Correlation
from featureproof.transforms.selection.gain import Gain
from featureproof.transforms.selection.l1 import L1
from featureproof.transforms.selection.mostly_missing import MostlyMissing
from featureproof.transforms.selection.mutual_information import MutualInformation
from featureproof.transforms.selection.step import SelectionContext, SelectionStep
from featureproof.transforms.selection.vif import Vif

__all__ = ["STEPS", "AnyStep", "SelectionContext", "SelectionStep"]

_StepUnion = Constant | MostlyMissing | Correlation | MutualInformation | Backward | Gain | L1 | Vif

AnyStep = Annotated[_StepUnion, Field(discriminator="kind")]
"""One entry of the `selection:` list."""

STEPS: dict[str, type[SelectionStep]] = {
    step.model_fields["kind"].default: step for step in get_args(_StepUnion)
}
