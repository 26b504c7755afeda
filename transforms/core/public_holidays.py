"""Public holidays as day numbers, counted from 1 January 1970."""

import warnings
from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from featureproof.transforms.core.errors import FeatureproofError, suggest_correction

REFERENCE_YEAR = 2025
"""The year in which the calendars of a country and its subdivisions are compared."""


@cache
def validate_region(region: str) -> None:
    """Raise unless `region` is a country or subdivision with a calendar, such as `US` or `GB-SCT`."""
    from holidays import country_holidays, registry

    country, _, subdivision = region.partition("-")
    countries = {code for _, *codes in registry.COUNTRIES.values() for code in codes}
    if country not in countries:
        hint = suggest_correction(country, sorted(code for code in countries if len(code) == 2))
        raise FeatureproofError(f'holidays: "{country}" is not the ISO code of a country. {hint}')
    subdivisions = country_holidays(country).subdivisions
    if subdivision and subdivision not in subdivisions:
        hint = suggest_correction(region, [country, *(f"{country}-{code}" for code in subdivisions)])
        raise FeatureproofError(f'holidays: {country} has no subdivision "{subdivision}". {hint}')


def get_holiday_days(region: str, years: Iterable[int]) -> NDArray[np.int64]:
    """Return the sorted day numbers of the holidays of `region` in `years`, including observed days."""
    return np.array(sorted({day for year in years for day in _get_days_in_year(region, year)}), np.int64)


def describe_missing_subdivision(region: str) -> list[str]:
    """Return a note if `region` is a country whose calendar lacks a holiday of most of its subdivisions."""
    from holidays import country_holidays

    subdivisions = (
        [] if "-" in region else [f"{region}-{code}" for code in country_holidays(region).subdivisions]
    )
    national_days = set(_get_days_in_year(region, REFERENCE_YEAR))
    counts = Counter(
        day for code in subdivisions for day in set(_get_days_in_year(code, REFERENCE_YEAR)) - national_days
    )
    missing_days = sorted(day for day, count in counts.items() if 2 * count > len(subdivisions))
    if not missing_days:
        return []
    return [
        f"`holidays: {region}` omits holidays that most of its subdivisions observe, such as "
        f"{np.datetime64(missing_days[0], 'D')}. Name a subdivision: {', '.join(subdivisions)}."
    ]


def describe_missing_years(region: str, years: Iterable[int]) -> list[str]:
    """Return a note if the installed calendar of `region` is empty or incomplete in any of `years`."""
    missing_years = sorted(year for year in years if not _load_year(region, year)[1])
    if not missing_years:
        return []
    year_list = ", ".join(map(str, missing_years))
    if len(missing_years) > 3:
        year_list = f"{len(missing_years)} years from {missing_years[0]} to {missing_years[-1]}"
    return [
        f"`holidays: {region}` has no complete data for {year_list}, so no day there is a holiday. "
        "Upgrade the `holidays` package, or look the dates up in a table of your own."
    ]


def _get_days_in_year(region: str, year: int) -> list[int]:
    return _load_year(region, year)[0]


@cache
def _load_year(region: str, year: int) -> tuple[list[int], bool]:
    """Return the holidays of `year` as day numbers, and whether the calendar is complete for that year."""
    from holidays import country_holidays

    country, _, subdivision = region.partition("-")
    # Calendars with tabulated lunar dates, such as India's, warn outside their tables.
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught_warnings:
        dates = country_holidays(country, subdiv=subdivision or None, years=year)
    is_incomplete = any(warning.category is UserWarning for warning in caught_warnings)
    return np.array(list(dates), "M8[D]").astype(np.int64).tolist(), bool(dates) and not is_incomplete
