"""Input above a limit is rejected before much memory or time is spent."""

import json
import subprocess
import sys

import pytest

HEADER = "version: 1\nname: big\ntables: {t: {path: t.csv, happened_at: at, delay: 0s}}\n"
FEATURES_HEADER = HEADER + "question: {entity: who}\nfeatures:\n"
EXPONENTIAL_ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{i}: &a{i} [{f'*a{i - 1},' * 9}]\n" for i in range(1, 15)
)
WIDE_WINDOW = {
    "kind": "window",
    "of": "t.n",
    "stats": [f"p{i}" for i in range(99)],
    "over": [f"{i}d" for i in range(20)],
}


def build_repeated_features(entry, count):
    return FEATURES_HEADER + f"  f: &f {json.dumps(entry)}\n" + "".join(f"  f{i}: *f\n" for i in range(count))


def build_grid_config(every):
    rows = f"{{table: t, every: {every}}}"
    return HEADER + f"question: {{entity: who, rows: {rows}, label: {{event_in: t, within: 1d}}}}"


CASES = {
    "bytes": ("#" * 600_000, "over 500,000 bytes"),
    "nesting": ("a: " + "[" * 100_000, "more than 20 levels deep"),
    "aliases": (EXPONENTIAL_ALIASES, "with its aliases written out"),
    "aliases in a key": (f"? {{{EXPONENTIAL_ALIASES.replace(chr(10), ', ')}}}\n: 1", "a key must be a name"),
    "an alias of itself": ("a: &a [*a]", "with its aliases written out"),
    "aliases of long text": (
        build_repeated_features({"kind": "x" * 300_000}, 9_000),
        "with its aliases written out",
    ),
    "features": (build_repeated_features({"kind": "column", "of": "as_of"}, 5_000), "over 5,000 features"),
    "columns": (build_repeated_features(WIDE_WINDOW, 1_400), "over 20,000 columns"),
    "one window's columns": (
        build_repeated_features(WIDE_WINDOW | {"over": [f"{i}h" for i in range(99)]}, 0),
        "over 2,000 columns",
    ),
    "wrong references": (
        build_repeated_features({"kind": "column", "of": "f12345"}, 4_000),
        "there are more",
    ),
    "wrong zones": (
        "tables:\n  t: &t {timezone: Europe/Lundon}\n" + "".join(f"  t{i}: *t\n" for i in range(9_000)),
        "over 1,000 tables",
    ),
    "a span": (build_grid_config("99999d"), "longer than 100 years"),
    "grid steps": (build_grid_config("1s"), "steps, and the limit is 5,000,000"),
    "grid rows": (build_grid_config("1m"), "rows, and the limit is 200,000,000"),
    "grid memory": (build_grid_config("6m"), "GB of memory, of 2.1 GB"),
    "grid memory, in parts": (
        build_grid_config("6m") + "\ncompute: {partitions: 200}",
        "GB of memory, of 2.1 GB",
    ),
}

RESOURCE_LIMITED_SCRIPT = """
import json, resource, sys, featureproof
resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for path in sys.argv[1:]:
    try:
        featureproof.load(path).features()
        print('"accepted"', flush=True)
    except featureproof.FeatureproofError as error:
        print(json.dumps(str(error)[-2000:]), flush=True)
"""


@pytest.fixture(scope="module")
def error_messages(tmp_path_factory):
    directory = tmp_path_factory.mktemp("limits")
    events = [f"{who},{year}-01-01 00:00\n" for who in range(2_000) for year in (2022, 2023)]
    (directory / "t.csv").write_text("who,at\n" + "".join(events))
    paths = [directory / f"{i}.yaml" for i in range(len(CASES))]
    for path, (text, _) in zip(paths, CASES.values(), strict=True):
        path.write_text(text)
    result = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_SCRIPT, *paths], capture_output=True, text=True
    )
    messages = dict(zip(CASES, map(json.loads, result.stdout.splitlines()), strict=False))
    return {case: messages.get(case, f"exit {result.returncode}: {result.stderr}") for case in CASES}


@pytest.mark.parametrize("case", CASES)
def test_input_above_a_limit_is_rejected(error_messages, case):
    assert CASES[case][1] in error_messages[case]
