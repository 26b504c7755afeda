"""Step names, which are also the asset keys. A feature keeps its name when it is promoted."""

from featureproof.transforms.engine.graph import Edge

ROWS = "rows"
LABELS = "labels"
TRAINING_MATRIX = "training_matrix"
SCORES = "scores"
LIVE_ANALYSIS = "experiment"
ABLATIONS = "ablations"
MODEL = "model"
COMMIT = "promotion"
REPORT = "report"


def get_table_step(table: str) -> str:
    return f"tables/{table}"


def is_table_step(step_name: str) -> bool:
    return step_name.startswith(get_table_step(""))


def get_feature_step(feature: str) -> str:
    return f"features/{feature}"


def get_selection_step(index: int, kind: str) -> str:
    """Return the name of the selection step at the zero-based `index`."""
    return f"selection/{index + 1}_{kind}"


def get_source_step(edge: Edge) -> str:
    """Return the name of the step whose output `edge` reads."""
    if edge.source in ("row", "label"):
        return ROWS if edge.source == "row" else LABELS
    return get_table_step(edge.name) if edge.source == "table" else get_feature_step(edge.name)
