"""Content-based detection of columns in other tables that copy a label column.

Rows of the two tables are linked by key, entity, `as_of` or shared columns, under any column names. A column
is a copy if it agrees with the label on the linked rows, and chance cannot explain the agreement.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Indices, is_time, take_values
from featureproof.transforms.core.keys import KeyIndex
from featureproof.transforms.core.row_hashes import Hashes, hash_rows
from featureproof.transforms.core.timestamps import (
    MAX_TIMESTAMP,
    NULL_TIMESTAMP,
    Timestamps,
    is_finite_timestamp,
    parse_timestamps,
)
from featureproof.transforms.temporal.declaration import TableDeclaration

MIN_KAPPA = 0.99
"""The minimum Cohen's kappa between a copy and the label. A strong legitimate predictor stays below it."""
MIN_CHANCE_DISAGREEMENTS, MIN_CHANCE_DISAGREEMENTS_SAME_NAME = 10, 4
"""The minimum expected number of disagreements under independence, for agreement to count as evidence."""
MAX_SELECTION_P_VALUE = 1e-9
"""Below this probability, linked rows that all have one label were selected by that label."""
MIN_OVERLAP = 0.5
"""The share of a column's values that must occur in a column of the label's table, to be compared with it."""
MAX_MATCHES_PER_COLUMN, MAX_LINKS_PER_IDENTIFIER, OVERLAP_SAMPLE_SIZE = 3, 9, 2_000


@dataclass(frozen=True, eq=False)
class LabelRows:
    """The source rows of the label's table. `frame` is as `normalize_times` returns it."""

    frame: pd.DataFrame
    settle_times: Timestamps
    declaration: TableDeclaration
    entity: list[str]
    as_of: str
    label: str
    masked_columns: list[str]
    """The columns of `frame` that are unreadable until the label settles."""

    @cached_property
    def row_ids(self) -> Indices:
        """A code per row, shared by the versions of a key."""
        key = self.declaration.key
        return KeyIndex([self.frame[name] for name in key]).codes if key else np.arange(len(self.frame))

    @cached_property
    def max_settle_delay(self) -> int:
        """The longest time from a row's `as_of` until its label settled, in microseconds."""
        as_of = self.frame[self.as_of].to_numpy(np.int64, na_value=NULL_TIMESTAMP)
        is_settled = is_finite_timestamp(self.settle_times) & is_finite_timestamp(as_of)
        return (
            int((self.settle_times[is_settled] - as_of[is_settled]).max())
            if is_settled.any()
            else MAX_TIMESTAMP
        )


class Link:
    """An equality join from `columns` of another table to `label_columns` of the label's table."""

    def __init__(self, labels: LabelRows, label_columns: Sequence[str], columns: Sequence[str]) -> None:
        self.labels, self.columns = labels, list(columns)
        self._keys = KeyIndex([labels.frame[name] for name in label_columns])
        self.is_on_as_of = labels.as_of in label_columns

    def find_rows(self, frame: pd.DataFrame) -> Indices:
        """Return per row of `frame` the last version of the label row it joins; -1 unless exactly one."""
        rows = pd.DataFrame({"id": self.labels.row_ids, "index": np.arange(len(self.labels.frame))})
        groups = rows.groupby(self._keys.codes)
        is_unique = groups["id"].min() == groups["id"].max()
        return self._lookup_by_key(groups["index"].max()[is_unique], frame, -1)

    def find_settle_times(self, frame: pd.DataFrame) -> Timestamps:
        """Return per row of `frame` when all label rows that it joins have settled, or `NULL_TIMESTAMP`."""
        return self._lookup_by_key(self._settle_times, frame, NULL_TIMESTAMP)

    @cached_property
    def _settle_times(self) -> pd.Series:
        by_row = pd.Series(self.labels.settle_times).groupby(self.labels.row_ids).transform("min")
        return by_row.groupby(self._keys.codes).max()

    def _lookup_by_key(self, by_code: pd.Series, frame: pd.DataFrame, default: int) -> np.ndarray:
        values = np.full(self._keys.size + 1, default)
        values[by_code.index] = by_code.to_numpy()
        values[-1] = default
        return values[self._keys.find_codes([frame[name] for name in self.columns])]


@dataclass(frozen=True)
class LabelCopy:
    """The label information that a table leaks through `link`."""

    link: Link
    columns: list[str]
    """The columns that copy a hidden column."""
    is_selected_by_label: bool
    """Whether the table holds only rows with one label, so that a row's presence reveals it."""
    linked_row_count: int


def normalize_times(frame: pd.DataFrame, timezone: str) -> pd.DataFrame:
    """Return the scalar columns, with dates (in `timezone`) and timestamps as `Int64` microseconds."""
    columns = {}
    for name, values in frame.reset_index(drop=True).items():
        if is_time(values):
            microseconds = parse_timestamps(values, timezone, name).start
            columns[name] = pd.Series(
                pd.arrays.IntegerArray(microseconds.copy(), microseconds == NULL_TIMESTAMP)
            )
        elif not isinstance(values.dtype, pd.ArrowDtype):
            columns[name] = values
    return pd.DataFrame(columns, index=range(len(frame)), copy=False)


def hash_values(values: pd.Series) -> Hashes:
    """Return a hash per value, 0 for null. Fractions are rounded to float32, as some formats store them."""
    if values.dtype.kind == "f":
        floats = values.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(over="ignore"):
            values = pd.Series(np.where(floats == np.floor(floats), floats, floats.astype(np.float32)))
    return np.where(values.isna(), np.uint64(0), hash_rows(values.to_frame("value"), ["value"]))


def detect_label_copy(
    labels: LabelRows, frame: pd.DataFrame, declaration: TableDeclaration, candidates: Sequence[str]
) -> LabelCopy | None:
    """Return the `candidates` of `frame` that copy a hidden column of `labels` by the best link, or None."""
    copies = []
    for link in _propose_links(labels, frame):
        label_rows = link.find_rows(frame)
        linked, label_rows = frame[label_rows >= 0], label_rows[label_rows >= 0]
        is_same_rows = link.is_on_as_of and len(linked) >= MIN_OVERLAP * len(frame)
        columns = [
            name
            for name in candidates
            if name not in link.columns
            and any(
                _is_copy(labels, linked[name], hidden, label_rows, is_same_rows)
                for hidden in labels.masked_columns
            )
        ]
        is_selected = _is_selected_by_label(labels, linked, declaration, label_rows)
        if columns or is_selected:
            copies.append(LabelCopy(link, columns, is_selected, len(label_rows)))
    return max(copies, key=lambda copy: (copy.linked_row_count, len(copy.columns)), default=None)


def _propose_links(labels: LabelRows, frame: pd.DataFrame) -> Iterator[Link]:
    key, entity = labels.declaration.key or [], labels.entity
    versioned_key = [*key, *labels.declaration.time_columns] if key else []
    identifiers = [key, [*entity, labels.as_of], entity, [labels.as_of], versioned_key]
    sample = frame.iloc[:: max(1, len(frame) // OVERLAP_SAMPLE_SIZE)]
    names = {name for identifier in identifiers for name in identifier}
    matches = {name: _find_matching_columns(labels.frame[name], sample) for name in names}
    for identifier in dict.fromkeys(tuple(dict.fromkeys(names)) for names in identifiers if names):
        for columns in islice(product(*(matches[name] for name in identifier)), MAX_LINKS_PER_IDENTIFIER):
            yield Link(labels, identifier, columns)
    names_by_casefold = {name.casefold(): name for name in frame}
    shared = [
        name
        for name, values in labels.frame.items()
        if name.casefold() in names_by_casefold and name not in labels.masked_columns and not values.hasnans
    ]
    if shared:
        yield Link(labels, shared, [names_by_casefold[name.casefold()] for name in shared])


def _find_matching_columns(identifier: pd.Series, sample: pd.DataFrame) -> list[str]:
    """Return the columns of `sample` that may hold `identifier`: same name first, then by value overlap."""
    keys, scores = KeyIndex([identifier]), {}
    for name, values in sample.items():
        codes = keys.find_codes([values])
        has_same_name = name.casefold() == str(identifier.name).casefold()
        if has_same_name or np.count_nonzero(codes >= 0) >= MIN_OVERLAP * len(codes):
            scores[name] = has_same_name, len(np.unique(codes))
    return sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_MATCHES_PER_COLUMN]


def _is_copy(
    labels: LabelRows, values: pd.Series, hidden: str, label_rows: Indices, is_same_rows: bool
) -> bool:
    """Whether `values` agree with the `hidden` column in `label_rows`, or in the half that settled first.

    The older half suffices because a copy that was taken earlier may hold placeholders for recent labels.
    Where most rows are linked by `as_of` (`is_same_rows`), an equal column of the same name is always a copy.
    """
    copied, original = hash_values(values), hash_values(take_values(labels.frame[hidden], label_rows))
    has_same_name = str(values.name).casefold() == hidden.casefold()
    is_compared = (copied != 0) & (original != 0)
    if has_same_name and is_same_rows and is_compared.any() and (copied == original)[is_compared].all():
        return True
    if values.nunique() == 1:  # a flag that is either set or null
        is_compared = original != 0
    if not is_compared.any():
        return False
    settles = labels.settle_times[label_rows]
    is_older = settles <= np.quantile(settles[is_compared], 0.5, method="lower")
    min_evidence = MIN_CHANCE_DISAGREEMENTS_SAME_NAME if has_same_name else MIN_CHANCE_DISAGREEMENTS
    return any(
        _has_significant_agreement(
            copied[rows], original[rows], min_evidence / len(np.unique(label_rows[rows]))
        )
        for rows in (is_compared, is_compared & is_older)
    )


def _has_significant_agreement(left: Hashes, right: Hashes, min_chance_rate: float) -> bool:
    """Whether Cohen's kappa reaches `MIN_KAPPA`, and independent columns would disagree at `min_chance_rate`.

    Two-valued columns are compared in both orientations, so `yes`/`no` and inverted flags match 0 and 1.
    """
    pairs: list[tuple[np.ndarray, np.ndarray]] = [(left, right)]
    if len(pd.unique(left)) == len(pd.unique(right)) == 2:
        pairs = [(left == left[0], right == right[0]), (left != left[0], right == right[0])]
    for left_values, right_values in pairs:
        joint_frequencies = pd.Series(left_values).value_counts(normalize=True) * pd.Series(
            right_values
        ).value_counts(normalize=True)
        chance_rate = 1 - joint_frequencies.sum()
        if (
            chance_rate >= min_chance_rate
            and np.mean(left_values != right_values) <= (1 - MIN_KAPPA) * chance_rate
        ):
            return True
    return False


def _is_selected_by_label(
    labels: LabelRows, linked: pd.DataFrame, declaration: TableDeclaration, label_rows: Indices
) -> bool:
    """Whether the `linked` rows all have one label, and are dated at their `as_of` or not at all.

    A table of outcomes with their own times, such as chargebacks, also has one label, but does not leak.
    """
    all_labels = labels.frame[labels.label]
    linked_labels = all_labels.iloc[np.unique(label_rows)].dropna()
    if linked_labels.nunique() != 1 or declaration.overwritten:
        return False
    share = (all_labels.dropna() == linked_labels.iloc[0]).mean()
    has_label = labels.label.casefold() in {name.casefold() for name in linked}
    if share ** len(linked_labels) > MAX_SELECTION_P_VALUE or (share > 0.5 and not has_label):
        return False
    time_column = declaration.known_at or declaration.happened_at
    if time_column is None or time_column not in linked:
        return declaration.static
    times = hash_values(linked[time_column])
    return any(
        np.mean(times == hash_values(take_values(labels.frame[name], label_rows))) >= MIN_OVERLAP
        for name in [labels.as_of, *labels.declaration.time_columns]
        if name not in labels.masked_columns
    )
