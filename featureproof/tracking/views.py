"""Saved views of the table of runs. MLflow's default view hides all metrics and nested runs."""

import json

_GAIN_METRICS = ["relative_gain", "gain", "gain_low", "gain_high"]
_VIEWS = {
    "ablations": (
        "tags.current = 'yes'",
        "metrics.`relative_gain`",
        {"metrics": _GAIN_METRICS, "tags": ["state", "live_test", "test_end"]},
    ),
    "live_tests": (
        "tags.kind = 'live_test'",
        "attributes.start_time",
        {"params": ["design"], "metrics": ["day", *_GAIN_METRICS], "tags": ["state", "expected_end"]},
    ),
    "nights": (
        "",
        "attributes.start_time",
        {"params": ["champion"], "metrics": ["examples", "scored", "warnings"], "tags": ["mode", "state"]},
    ),
}
"""The filter, sort key and columns of each view. A column shows about 11 characters."""


def build_view_tags() -> dict[str, str]:
    """Return the experiment tags that add the saved views to the UI's Views menu."""
    tags = {}
    for key, (search_filter, sort_key, columns) in _VIEWS.items():
        selected_columns = [f"{kind}.`{name}`" for kind, names in columns.items() for name in names]
        state = {
            "searchFilter": search_filter,
            "orderByKey": sort_key,
            "orderByAsc": False,
            "selectedColumns": selected_columns,
        }
        view = {"name": key.replace("_", " ").capitalize(), "createdAt": 0, "state": json.dumps(state)}
        tags[f"mlflow.sharedViewState.{key}"] = json.dumps(view)
    return tags
