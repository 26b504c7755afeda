"""Routing of prediction rows: which model serves each row, and which live tests enroll it."""

from dataclasses import dataclass

import numpy as np

from featureproof.experiments.assignment import assign_by_hash, get_assignment_table
from featureproof.registry.deployment import Deployment, Variant
from featureproof.storage.log_batches import CHAMPION_ID
from featureproof.storage.unit_keys import format_unit_keys
from featureproof.transforms.core.columns import Indices, Mask
from featureproof.transforms.engine.scope import Scope


@dataclass(frozen=True, eq=False)
class Enrollment:
    """The rows of a batch in one live test. A row that is in neither mask has no unit or no assignment."""

    enrolled: Mask
    excluded: Mask
    """The rows that belong to another split arm, whether its test is running or not."""


@dataclass(frozen=True, eq=False)
class Routing:
    served_by: Indices
    """The id of the variant that serves each row, or `CHAMPION_ID`."""
    enrollments: dict[int, Enrollment]
    """By variant id."""


def route_rows(deployment: Deployment, scope: Scope) -> Routing:
    """Assign each row of `scope` to one model, and enroll it in every test that it is evidence for.

    A row that the champion serves is in every `shadow` test, and in each `split` test whose control contains
    its unit. A row that a variant serves is in that variant's test only. If arms overlap, the variant with
    the lowest id serves.
    """
    served_by = np.full(len(scope), CHAMPION_ID, np.int64)
    masks = {}
    for variant in deployment.scored_variants:
        treated, control, assigned = _assign_rows(variant, scope)
        served_by[treated & (served_by == CHAMPION_ID)] = variant.id
        masks[variant.id] = control, assigned
    enrollments = {}
    for variant_id, (control, assigned) in masks.items():
        enrolled = (served_by == variant_id) | (control & (served_by == CHAMPION_ID))
        enrollments[variant_id] = Enrollment(enrolled, assigned & ~enrolled)
    return Routing(served_by, enrollments)


def _assign_rows(variant: Variant, scope: Scope) -> tuple[Mask, Mask, Mask]:
    """Return the rows in the variant's arm, those in its control, and those whose unit has any assignment."""
    unit_keys = format_unit_keys(scope.rows, variant.unit)
    if table := get_assignment_table(variant, scope):
        treated, control = table.find_assignments(unit_keys, scope.as_of)
        return treated, control, treated | control
    has_unit = unit_keys.notna().to_numpy()
    if variant.options.design == "shadow":
        return np.zeros(len(scope), bool), has_unit, has_unit
    return *assign_by_hash(unit_keys, variant), has_unit
