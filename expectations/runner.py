"""Runs expectations as Great Expectations suites: in memory, with no Data Docs and no network."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import pandas as pd

from featureproof.transforms.core.garbage_collection import defer_garbage_collection

_CONTEXT_LOCK = Lock()
"""GX keeps its current context in a global."""


@dataclass(frozen=True, eq=False)
class Expectation:
    """A GX column expectation, such as `ExpectColumnValuesToBeBetween`, and the values that it validates.

    GX converts text to Python objects to fingerprint it, at a second per million values, so callers pass
    numbers or categories.
    """

    kind: str
    values: pd.Series
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ExpectationResult:
    """The result of one expectation."""

    passed: bool
    unexpected: int
    evaluated_count: int
    """The number of non-null values, which is the denominator of `mostly`."""
    unexpected_indices: tuple[int, ...]
    """The row indices of the first unexpected values."""
    error: str | None
    """The exception message, if evaluation raised one. That counts as a failure."""


def run_expectations(expectations: Sequence[Expectation], max_indices: int) -> list[ExpectationResult]:
    """Return each expectation's result, in order, with at most `max_indices` unexpected indices."""
    with _CONTEXT_LOCK:
        return _run_suites(expectations, max_indices)


def _run_suites(expectations: Sequence[Expectation], max_indices: int) -> list[ExpectationResult]:
    with defer_garbage_collection():
        import great_expectations as gx
        from great_expectations.data_context.types import base

    config = base.DataContextConfig(
        store_backend_defaults=base.InMemoryStoreBackendDefaults(),
        progress_bars=base.ProgressBarsConfig(globally=False),
    )
    source = gx.get_context(project_config=config, mode="ephemeral").data_sources.add_pandas("featureproof")
    definition = source.add_dataframe_asset("values").add_batch_definition_whole_dataframe("whole")

    # A batch is one frame, so values of one length share a suite. Each expectation has its own column,
    # named by its index, because GX reorders the results.
    by_length: dict[int, dict[str, Expectation]] = defaultdict(dict)
    for index, expectation in enumerate(expectations):
        by_length[len(expectation.values)][str(index)] = expectation

    results_by_index = {}
    for group in by_length.values():
        columns = {name: expectation.values.reset_index(drop=True) for name, expectation in group.items()}
        suite = gx.ExpectationSuite(
            "featureproof",
            [
                getattr(gx.expectations, expectation.kind)(column=name, **expectation.options)
                for name, expectation in group.items()
            ],
        )
        batch = definition.get_batch({"dataframe": pd.DataFrame(columns, copy=False)})
        result_format = {"result_format": "SUMMARY", "partial_unexpected_count": max_indices}
        for result in batch.validate(suite, result_format=result_format).results:
            results_by_index[int(result.expectation_config.kwargs["column"])] = _parse_result(result)
    return [results_by_index[index] for index in range(len(expectations))]


def _parse_result(result: Any) -> ExpectationResult:
    # An exception is reported at the top level, or else under the id of the metric that raised it.
    reports = [result.exception_info, *result.exception_info.values()]
    errors = [report["exception_message"] for report in reports if _has_exception(report)]
    return ExpectationResult(
        passed=bool(result.success),
        unexpected=int(result.result.get("unexpected_count") or 0),
        evaluated_count=int(result.result.get("element_count") or 0)
        - int(result.result.get("missing_count") or 0),
        unexpected_indices=tuple(
            int(row) for row in result.result.get("partial_unexpected_index_list") or ()
        ),
        error=errors[0] if errors else None,
    )


def _has_exception(report: Any) -> bool:
    return hasattr(report, "get") and bool(report.get("raised_exception"))
