"""`abtest`: the gate's sequential test, applied to the log of any experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import ValidationError

from featureproof.experiments import abtest_columns as log_columns
from featureproof.io.read import normalize_frame, read_file
from featureproof.stats.observations import DecisionRules, Guardrail, Observations
from featureproof.stats.result import ExperimentResult
from featureproof.stats.sequential import run_sequential_test
from featureproof.stats.winsorization import apply_cap
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction
from featureproof.transforms.core.options import Options


class _MetricOptions(Options):
    metric: str
    better: Literal["higher", "lower"] = "higher"
    denominator: str | None = None
    before: str | None = None
    cap: float | str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.metric, self.denominator, self.before) if name is not None]


class _GuardrailOptions(_MetricOptions):
    # No default: guessing the direction could silently guard the wrong side.
    better: Literal["higher", "lower"]
    tolerate: float


def abtest(
    log: pd.DataFrame | str | PathLike[str],
    *,
    unit: str | Sequence[str],
    arm: str,
    control: object,
    metric: str,
    time: str | None = None,
    max_duration: str = "28d",
    min_duration: str | None = None,
    alpha: float = 0.05,
    share: float = 0.5,
    better: str = "higher",
    denominator: str | None = None,
    before: str | None = None,
    cap: float | str | None = None,
    guardrails: Mapping[str, Mapping[str, Any]] | None = None,
    timezone: str = "UTC",
) -> ExperimentResult:
    """Test whether treatment beat control. Return the decision, the reason, the lift and its interval.

    With `time`, there is one interim analysis per day, as in the nightly job, and the first verdict is
    returned. Without it there is one analysis. A unit may have any number of rows.

    Args:
        log: A frame, or the path of a file, with one row per outcome.
        unit: The column, or columns, that name what was randomised.
        arm: The column that holds the two arms.
        control: The value of `arm` that marks the control.
        metric: The column of outcomes.
        time: A column of dates, timestamps or day numbers.
        max_duration: The test's planned length. Later rows are left out.
        min_duration: The earliest time of a win. By default 7 days, or `max_duration` if that is less.
        alpha: The chance of a false win, one-sided, over all looks.
        share: The share of units that was meant to be in treatment.
        better: "higher" or "lower".
        denominator: A column that makes the metric a ratio of totals, such as revenue per order.
        before: A column with each unit's value from before the test, which narrows the interval (CUPED).
        cap: An upper limit on each row's metric: a number, or a percentile such as "p99". A capped row's
            `denominator` shrinks in proportion.
        guardrails: Columns that must not get worse by more than a share of their control mean, such as
            `{"complaints": {"better": "lower", "tolerate": 0.01}}`. Each may also have a `metric` (by
            default its name), `denominator`, `before` and `cap`.
        timezone: The timezone of day boundaries.
    """
    rules = _build_rules(alpha, share, min_duration, max_duration)
    if time is None:
        rules = replace(rules, min_days=1, max_days=1)
    primary, guardrail_options = _parse_metrics(
        {"metric": metric, "better": better, "denominator": denominator, "before": before, "cap": cap},
        guardrails or {},
    )
    unit_columns = list(unit) if isinstance(unit, list | tuple) and unit else [str(unit)]
    metric_columns = [name for options in (primary, *guardrail_options.values()) for name in options.columns]
    frame = _read_log(
        log,
        keys=[*unit_columns, arm],
        value_columns=metric_columns if time is None else [*metric_columns, time],
    )

    day = np.zeros(len(frame), int) if time is None else log_columns.read_day_numbers(frame, time, timezone)
    settled_days = int(day.max()) + 1
    is_in_period = day < rules.max_days
    if late_row_count := len(frame) - int(is_in_period.sum()):
        frame, day = frame[is_in_period], day[is_in_period]
    codes = log_columns.read_unit_codes(frame, unit_columns)
    treated = log_columns.read_treatment_mask(frame, arm, control)

    def build_observations(options: _MetricOptions) -> Observations:
        values, denominators = apply_cap(
            log_columns.read_outcomes(frame, options.metric),
            None if options.denominator is None else log_columns.read_outcomes(frame, options.denominator),
            options.cap,
            f"log.{options.metric}",
        )
        return Observations(
            codes,
            day,
            values,
            treated,
            denominators,
            None if options.before is None else log_columns.read_covariate(frame, options.before, codes),
            options.better,
        )

    guardrail_metrics = [
        Guardrail(name, build_observations(options), options.tolerate, settled_days)
        for name, options in guardrail_options.items()
    ]
    result = run_sequential_test(build_observations(primary), rules, settled_days, guardrail_metrics)
    if late_row_count and result.days == rules.max_days:
        return replace(
            result, reason=f"{result.reason} {late_row_count:,} rows after max_duration were left out."
        )
    return result


def _build_rules(alpha: float, share: float, min_duration: str | None, max_duration: str) -> DecisionRules:
    max_days = _parse_days(max_duration, "max_duration")
    if min_duration is None:
        return DecisionRules(alpha, share, min(DecisionRules.min_days, max_days), max_days)
    return DecisionRules(alpha, share, _parse_days(min_duration, "min_duration"), max_days)


def _parse_days(duration: str, option: str) -> int:
    try:
        days = Duration(duration).days
    except ValueError as error:
        raise FeatureproofError(f"{option}: {error}.") from None
    if not days.is_integer():
        raise FeatureproofError(
            f'{option} is "{duration}". Looks are daily, so give whole days, such as 28d.'
        )
    return int(days)


def _parse_metrics(
    primary: Mapping[str, Any], guardrails: Mapping[str, Mapping[str, Any]]
) -> tuple[_MetricOptions, dict[str, _GuardrailOptions]]:
    example = '{"complaints": {"better": "lower", "tolerate": 0.01}}'
    if not isinstance(guardrails, Mapping) or not all(
        isinstance(entry, Mapping) for entry in guardrails.values()
    ):
        raise FeatureproofError(f"guardrails is {guardrails!r}. Write it like {example}.")
    error_prefix = ""
    try:
        metric, guardrail_options = _MetricOptions(**primary), {}
        for name, options in guardrails.items():
            error_prefix = f"guardrails.{name}."
            guardrail_options[name] = _GuardrailOptions.model_validate({"metric": name, **options})
    except ValidationError as error:
        problems = [
            f"{error_prefix}{problem['loc'][0]}: {problem['msg']}"
            + ("." if problem["type"] == "missing" else f" (got {problem['input']!r}).")
            for problem in error.errors()
        ]
        raise FeatureproofError(
            " ".join(problems) + (f" Write it like {example}." if error_prefix else "")
        ) from None
    return metric, guardrail_options


def _read_log(
    log: pd.DataFrame | str | PathLike[str], keys: list[str], value_columns: list[str]
) -> pd.DataFrame:
    names = list(dict.fromkeys([*keys, *value_columns]))
    if isinstance(log, str | PathLike):
        frame = read_file(fspath(log), names=names, keys=keys)
    else:
        frame = normalize_frame(log, table="log", names=names)
    missing = [
        f'The log has no column "{name}". {suggest_correction(str(name), frame.columns)}'
        for name in names
        if name not in frame.columns
    ]
    if missing:
        raise FeatureproofError("\n".join(missing))
    if frame.empty:
        raise FeatureproofError("The log has no rows. Give one row per outcome.")
    return frame[names]
