"""The feature search: propose features, prune them, and select those that gain on later rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import pandas as pd

from featureproof.discovery.profiling.names import NameAllocator
from featureproof.discovery.search.attributes import propose_lookup_features, propose_row_features
from featureproof.discovery.search.bundles import group_by_theme
from featureproof.discovery.search.dataset import LogFunction, SearchDataset
from featureproof.discovery.search.forward_selection import ForwardSelector, Suggestion
from featureproof.discovery.search.proposal import FeatureProposal
from featureproof.discovery.search.pruning import Pruner, Shortlist
from featureproof.discovery.search.space import SearchSpace
from featureproof.discovery.search.windows import propose_window_features
from featureproof.registry.project_state import ProjectState

MAX_SUSPECTS = 5
MAX_CONSECUTIVE_FAILURES = 3
"""Themes are tried in descending order of gain, until this many in a row are rejected."""


@dataclass(frozen=True)
class SearchResult:
    suggestions: list[Suggestion]
    """Each is measured on top of those before it."""
    suspects: list[Suggestion]
    """Suspected leaks, each measured when added to the champion alone."""
    late_columns: list[str]
    """The row's columns that were excluded because the row is declared to be known after its `as_of`."""
    tried_column_count: int
    as_of: pd.Series
    """The `as_of` of each row that the search used."""


def suggest_features(
    state: ProjectState,
    run_timestamp: int,
    *,
    max_suggestions: int = 6,
    max_rows: int = 100_000,
    excluded: Collection[str] = (),
    known_at_as_of: Collection[str] = (),
    log: LogFunction = lambda _: None,
) -> SearchResult:
    """Search for at most `max_suggestions` candidates that improve on the champion at `run_timestamp`.

    The search uses a sample of `max_rows` rows. `excluded` and `known_at_as_of` are the references of
    `--without` and `--with`. `log` receives progress messages.
    """
    with state.file.add_error_location():
        dataset = SearchDataset.from_state(state, run_timestamp, max_rows, log)
        log(f"Searching on {len(dataset.examples):,} rows, excluding the days that the ablation tests on")
        space, name_allocator = (
            SearchSpace(dataset, excluded, known_at_as_of),
            _create_name_allocator(state, dataset),
        )
        proposals = [
            proposal.with_unique_name(name_allocator) for proposal in _propose_features(space, name_allocator)
        ]
        shortlist = Pruner(dataset, log).build_shortlist(proposals)
        selector = ForwardSelector(dataset, state.file.config, _create_name_allocator(state, dataset))
    accepted = list(islice(_select_candidates(selector, shortlist, log), max_suggestions))
    suspects = {
        column.proposal or column: (column, leak_reason) for column, leak_reason in shortlist.suspects.items()
    }
    suspected = [
        selector.evaluate_suspected_leak(*suspect) for suspect in islice(suspects.values(), MAX_SUSPECTS)
    ]
    return SearchResult(
        accepted,
        suspected,
        space.late_columns,
        shortlist.tried_column_count,
        dataset.examples.scope.rows["as_of"],
    )


def _propose_features(space: SearchSpace, name_allocator: NameAllocator) -> Iterator[FeatureProposal]:
    yield from propose_row_features(space)
    for table, join in space.lookups:
        yield from propose_lookup_features(space, table, join, name_allocator)
    for table in space.tables:
        yield from propose_window_features(space, table)


def _select_candidates(
    selector: ForwardSelector, shortlist: Shortlist, log: LogFunction
) -> Iterator[Suggestion]:
    """Yield the accepted candidates. Ratios are tried last, so that one must improve on its operands."""
    for themes in (
        group_by_theme(shortlist.importances),
        {"ratios": [shortlist.ratios]} if shortlist.ratios else {},
    ):
        failure_count = 0
        for theme, selections in themes.items():
            suggestion = next(
                filter(None, (selector.add_if_better(theme, selection) for selection in selections)), None
            )
            log(f"{'Keeping' if suggestion else 'No clear gain from'} {theme}")
            failure_count = 0 if suggestion else failure_count + 1
            if suggestion:
                yield suggestion
            elif failure_count == MAX_CONSECUTIVE_FAILURES:
                break


def _create_name_allocator(state: ProjectState, dataset: SearchDataset) -> NameAllocator:
    definition = state.plan.merged_definition
    columns = [column for name, kind in definition.features.items() for column in kind.outputs(name) or []]
    row_columns = [*definition.question.entity, "as_of", "label"]
    return NameAllocator(
        [
            *definition.features,
            *columns,
            *dataset.champion_matrix,
            *state.file.config.candidates,
            *row_columns,
        ]
    )
