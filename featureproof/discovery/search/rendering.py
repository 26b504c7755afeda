"""Rendering a search result as a YAML `candidates:` block."""

from collections.abc import Iterator

from featureproof.config.yaml_formatting import format_block_heading, format_comment, format_mapping_entry
from featureproof.discovery.search.forward_selection import Suggestion
from featureproof.discovery.search.suggestions import SearchResult


def render_candidates_block(result: SearchResult) -> str:
    first_as_of, last_as_of = result.as_of.min(), result.as_of.max()
    date_range = f"{first_as_of:%Y-%m-%d} to {last_as_of:%Y-%m-%d}"
    summary = f"Tried {result.tried_column_count:,} columns on {len(result.as_of):,} rows, {date_range}."
    verdict = "Each gain is on top of those above it." if result.suggestions else "None gave a clear gain."
    lines = ["candidates:", *format_comment(f"{summary} {verdict}", 1)]
    if result.late_columns:
        columns = ", ".join(result.late_columns)
        reason = "The rows are declared to become known after their as_of, so these were left out"
        lines += format_comment(f"{reason}: {columns}. Name any that are known by then in --with.", 1)
    lines += [line for suggestion in result.suggestions for line in _render_suggestion(suggestion)]
    if result.suspects:
        lines += [
            "",
            *format_comment("Suspected leaks, each measured when added to the champion alone.", 1),
        ]
    return "\n".join(
        [*lines, *(line for suggestion in result.suspects for line in _render_suggestion(suggestion))]
    )


def _render_suggestion(suggestion: Suggestion) -> Iterator[str]:
    before, after, proposals = suggestion.before, suggestion.after, suggestion.bundle.proposals
    yield ""
    yield from format_comment(
        ", ".join(f"{name} {before[name]:#.4g} -> {after[name]:#.4g}" for name in after), 1
    )
    if suggestion.leak_reason:
        yield from format_comment(
            f"SUSPECTED LEAK: {suggestion.leak_reason}. If it is not one, add `reviewed: REASON`.", 1
        )
    if suggestion.row_columns:
        columns = ", ".join(suggestion.row_columns)
        yield from format_comment(
            f"Is each of these known at as_of? If not, name it in --without: {columns}", 1
        )
    if len(proposals) > 1:
        yield from [format_block_heading(suggestion.bundle.name, 1), format_block_heading("group", 2)]
    for proposal in proposals:
        yield format_mapping_entry(proposal.name, proposal.entry, 3 if len(proposals) > 1 else 1)
