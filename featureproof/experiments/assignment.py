"""Assignment of units to the arms of one live test: by a salted hash, or from an assignments table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from featureproof.config.experiment import Assignments
from featureproof.registry.deployment import Variant
from featureproof.storage.unit_keys import format_unit_keys
from featureproof.transforms.core.columns import Indices, Mask, take_rows
from featureproof.transforms.core.errors import FeatureproofError
from featureproof.transforms.core.keys import to_key_text
from featureproof.transforms.core.timestamps import Timestamps
from featureproof.transforms.engine.scope import Scope
from featureproof.transforms.temporal.versioned_table import VersionedTable


def assign_by_hash(unit_keys: pd.Series, variant: Variant) -> tuple[Mask, Mask]:
    """Return whether each unit is in the variant's arm, and whether it is in the control.

    A unit's hash is its SipHash, keyed by the test's 16-character salt and scaled to [0, 1]. Tests with one
    salt and disjoint arms share a control, and no unit changes arm when one of them starts or ends. A null
    key is in neither arm.
    """
    test = variant.test
    codes, distinct_keys = pd.factorize(unit_keys)
    hashes = (
        pd.util.hash_array(distinct_keys.to_numpy(object), hash_key=test.salt, categorize=False) / 2.0**64
    )
    treated = (test.arm_start <= hashes) & (hashes < test.arm_start + variant.options.share)
    control = ~treated if test.control_start is None else hashes >= test.control_start
    return np.append(treated, False)[codes], np.append(control, False)[codes]


def select_assigned_rows(log: pd.DataFrame, variant: Variant) -> pd.DataFrame:
    """Return `log` without the units that later arms have taken from the variant's control.

    Their earlier rows are removed too, so that both arms keep constant shares over the whole test.
    """
    if variant.test.control_start is None or log.empty:
        return log
    unit_keys = format_unit_keys(log, variant.unit)
    treated, control = assign_by_hash(unit_keys, variant)
    return take_rows(log, treated | control | unit_keys.isna().to_numpy())


def get_treatment_share(variant: Variant) -> float:
    """Return the expected share of the variant's arm among the units of that arm and the control."""
    share, control_start = variant.options.share, variant.test.control_start
    return share if control_start is None else share / (share + 1 - control_start)


@dataclass(frozen=True, eq=False)
class AssignmentTable:
    """The rows of an assignments table that belong to one test, earliest first."""

    units: pd.DataFrame
    unit_keys: pd.Series
    treated: Mask
    assigned_at: Timestamps
    """Never earlier than the start of the test."""

    def find_assignments(self, unit_keys: pd.Series, as_of: Timestamps) -> tuple[Mask, Mask]:
        """Return whether each row is in the variant's arm, and whether it is in the control.

        A unit's first assignment counts. A row whose `as_of` precedes it is in neither arm.
        """
        first_indices = self._first_indices
        positions = pd.Index(self.unit_keys.iloc[first_indices]).get_indexer(unit_keys)
        indices = np.append(first_indices, -1)[positions]
        assigned = (indices >= 0) & (np.append(self.assigned_at, 0)[indices] <= as_of)
        treated = np.append(self.treated, False)[indices]
        return assigned & treated, assigned & ~treated

    @cached_property
    def _first_indices(self) -> Indices:
        return np.flatnonzero(~self.unit_keys.duplicated())


def get_assignment_table(variant: Variant, scope: Scope) -> AssignmentTable | None:
    """Return the variant's assignments among the tables of `scope`, or None if it does not use a table."""
    if not (options := variant.options.assignments):
        return None
    table = scope.world.tables[options.table]
    return table.get_or_compute(
        ("assignments", variant.id), lambda: _build_assignment_table(table, options, variant)
    )


def _build_assignment_table(table: VersionedTable, options: Assignments, variant: Variant) -> AssignmentTable:
    unit_keys, arms = format_unit_keys(table.frame, variant.unit), to_key_text(table.get_column(options.arm))
    selected = (unit_keys.notna() & arms.notna()).to_numpy()
    if options.where:
        selected = selected & table.match_condition(options.where)
    if options.candidate:
        candidates = to_key_text(table.get_column(options.candidate))
        selected = selected & (candidates == variant.test.candidate).to_numpy()
    indices = np.flatnonzero(selected)
    indices = indices[np.argsort(table.happened_at[indices], kind="stable")]
    control = to_key_text(pd.Series([options.control]))[0]
    if len(treatments := set(arms.iloc[indices].unique()) - {control}) > 1:
        raise FeatureproofError(
            f'experiment.assignments: besides the control, "{control}", {table.name}.{options.arm} contains '
            f"{', '.join(sorted(treatments)[:5])}. Correct `control`, or select two arms with `where`."
        )
    return AssignmentTable(
        table.frame[variant.unit].iloc[indices].reset_index(drop=True),
        unit_keys.iloc[indices].reset_index(drop=True),
        (arms.iloc[indices] != control).to_numpy(),
        np.maximum(table.happened_at[indices], variant.test.started_at),
    )
