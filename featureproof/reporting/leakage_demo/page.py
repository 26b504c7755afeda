"""The demonstration as one HTML file that needs no network."""

import json
from importlib.resources import files
from typing import Any, get_args

from featureproof.reporting.leakage_demo.simulation import (
    MERCHANT_COUNT,
    Method,
    average_results,
    simulate_payments,
)

SMOOTHINGS = [0, 1, 2, 5, 10, 20, 50, 100]
SAMPLE_COUNT = 10


def render_page() -> str:
    """Return the page's HTML, with the results for every setting of its controls precomputed."""
    directory = files("featureproof.reporting.leakage_demo")
    html, script = (directory.joinpath(name).read_text("utf-8") for name in ("page.html", "page.js"))
    return html.replace(
        "/* script */", f"const DATA = {json.dumps(_compute_page_data(), separators=(',', ':'))};\n{script}"
    )


def _compute_page_data() -> dict[str, Any]:
    samples = [simulate_payments(seed) for seed in range(SAMPLE_COUNT)]
    training = samples[0][0]

    def compute_outcome(method: Method, smoothing: float) -> dict[str, Any]:
        result = average_results(samples, method, smoothing)
        return {**vars(result), "encoded": result.encoded.round(3).tolist()}

    return {
        "merchants": MERCHANT_COUNT,
        "samples": SAMPLE_COUNT,
        "fraud": training.label.astype(int).tolist(),
        "seen": training.rows.groupby("merchant")["amount"].transform("size").tolist(),
        "smoothings": SMOOTHINGS,
        "outcomes": {
            method: [compute_outcome(method, smoothing) for smoothing in SMOOTHINGS]
            for method in get_args(Method)
        },
    }
