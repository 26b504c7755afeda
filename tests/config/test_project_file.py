import json
from pathlib import Path

import pytest

import featureproof
from featureproof.config.definition import ModelDefinition
from featureproof.config.document import read_document
from featureproof.config.project_file import read_project_file

EVERY_BLOCK = Path(__file__).with_name("every_block.yaml")
HEADER = "version: 1\nname: shop\n"
ORDERS = HEADER + "tables: {orders: {path: o.csv, happened_at: placed, delay: 1d}}\n"


def test_a_file_with_every_block_loads_without_its_data():
    config = read_project_file(EVERY_BLOCK).config
    assert config.question.rows.since == "2025-01-06"
    assert list(config.candidates) == ["income_withheld", "refunding", "no_calendar", "town"]


def test_a_definition_survives_json_with_its_fingerprint():
    definition = ModelDefinition.from_config(read_project_file(EVERY_BLOCK).config)
    stored = ModelDefinition.from_dict(json.loads(json.dumps(definition.to_dict())))
    assert (stored.to_dict(), stored.fingerprint) == (definition.to_dict(), definition.fingerprint)


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("data/orders/", "moved/", False),
        ("{min: 0}", "{min: 1}", False),
        ("amount - discount", "amount", False),
        ("customers.income", "customers.age", False),
        ("timezone: UTC", "timezone: Asia/Tokyo", True),
        ("known_at: updated_at", "known_at: loaded_at", True),
        ("smoothing: 20", "smoothing: 21", True),
        ("settles_after: 2d}\n  metric", "settles_after: 3d}\n  metric", True),
    ],
)
def test_fingerprint_depends_only_on_semantic_options(write_config, old, new, matters):
    def compute_fingerprint(text):
        definition = ModelDefinition.from_config(read_project_file(write_config(text, head="")).config)
        return definition.select_features(definition.modelled).fingerprint

    text = EVERY_BLOCK.read_text()
    assert old in text
    assert (compute_fingerprint(text) != compute_fingerprint(text.replace(old, new))) == matters


def test_all_errors_are_reported_together_with_line_and_hint(write_config):
    text = """
        timezone: Europe/Lundon
        features:
          a: {kind: windwo, of: orders}
          b: {kind: window, of: orders, stats: [count], over: [30 days]}
          c: {kind: lookup, of: order.city}
          d: {kind: lookup, of: orders.city, max_ages: 3d}
          e: {kind: missing, of: a}
          c: {kind: missing, of: d}
          another: {kind: missing, of: absent}
        experiment: {share: 2}"""
    with pytest.raises(featureproof.FeatureproofError) as caught:
        featureproof.load(write_config(text))
    assert [line[:95].strip() for line in str(caught.value).splitlines()] == [
        'shop.yaml:6 timezone: "Europe/Lundon" is not a time zone. Did you mean "Europe/London"?',
        'shop.yaml:8 features.a: there is no kind "windwo". Did you mean "window"?',
        'shop.yaml:9 features.b.over[0]: "30 days" is not a span. Write a whole number and s, m, h, d or',
        'shop.yaml:10 features.c.of: there is no table "order". Did you mean "orders"?',
        'shop.yaml:11 features.d.max_ages: unknown key. Did you mean "max_age"?',
        "shop.yaml:13 features.c: repeats the key on line 10. Keep one.",
        'shop.yaml:14 features.another.of: "absent" is not a feature\'s output, `table.column`, `row.colu',
        'shop.yaml:15 experiment.share: is "2", and should be less than 1.',
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("feature: {}", ':6 feature: unknown key. Did you mean "features"?'),
        ("name: again", ":6 name: repeats the key on line 2"),
        ("schedule: '*/5 * * * *'", "not a cron line with one minute and one hour"),
        ("features: [a]", "should be a block of keys"),
        ("features: {a: orders}", "needs a `kind` and an `of`"),
        ("features: {who: {kind: column, of: as_of}}", '"who" is also a column of the rows'),
        ("features: {a: {kind: column, of: orders}}", '"orders" is a table'),
        ("features: {a: {kind: column, of: a}}", "cycle: a -> a"),
        ("inputs: {a: {kind: column, of: b}}\nfeatures: {b: {kind: expression, of: a + 1}}", "cycle: "),
        ("features: {a: {kind: target_encode, of: row.who}}", "`question` needs `rows` and `label`"),
        ("features: {a: {kind: expression, of: now()}}", "features.a.of"),
        ("features: {a: {kind: column, of: as_of, replaces: b}}", "only a candidate can replace"),
        ("features: {a: &x {kind: column, of: as_of}}\ncandidates: {g: {group: {a: *x}}}", ":7 candidates.g"),
        ("selection: [{kind: magic}]", 'selection[0]: there is no kind "magic". Choose from: constant'),
        ("checks: {nothing: {min: 0}}", "checks.nothing"),
        ("experiment: {min_duration: 30d}", "min_duration (30d) is over max_duration"),
        ("features: {a: !!python/name:os.getcwd x}", "the tag"),
    ],
)
def test_invalid_config_is_reported(collect_errors, text, message):
    assert message in collect_errors(text)[0]


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("rows: {table: orders}", "needs exactly one of `every`, `as_of`, `after_each`"),
        ("rows: {table: order, every: 1d}", 'Did you mean "orders"?'),
        ("rows: {table: orders, every: 0d}", "is a zero duration"),
        ("rows: {table: orders, every: 1d, since: spring}", '"spring" is not a date'),
        ("rows: {table: orders, after_each: 1d}", "take 1d to arrive, so none is known within 1d"),
        ("rows: {table: orders, as_of: placed, active_within: 9d}", "goes only with `every`"),
        ("label: {event_in: orders}", "needs `within`"),
        ("label: {of: orders, stat: sum, within: 1d}", "`sum` needs a column"),
        ("label: {of: orders.n, stat: since_last, within: 1d}", "a label looks ahead"),
        ("label: {column: y}", "needs exactly one of `known_at`, `delay`"),
        ("label: {event_in: orders, within: 1d}, metric: mae", "mae is for numbers"),
    ],
)
def test_invalid_question_is_reported_once(collect_errors, question, message):
    other = (
        "label: {event_in: orders, within: 1d}" if "rows" in question else "rows: {table: orders, every: 1d}"
    )
    text = f"question: {{entity: who, {other}, {question}}}\n"
    text += "features: {a: {kind: target_encode, of: row.who}}"
    (error,) = collect_errors(text, head=ORDERS)
    assert message in error


def test_table_requires_known_time_and_label_requires_settles_after(collect_errors):
    question = "question: {entity: who, label: {event_in: t, within: 1d}}\n"
    (error,) = collect_errors(question + "tables: {t: {path: t.csv, happened_at: at}}", head=HEADER)
    assert "tables.t: does not say when its rows became known. Add one of `known_at" in error
    (error,) = collect_errors(question + "tables: {t: {path: t.csv, known_at: at}}", head=HEADER)
    assert "Say how long to wait, such as `settles_after: 2d`" in error


def test_label_column_without_rows_is_rejected(collect_errors):
    (error,) = collect_errors("question: {entity: who, label: {column: y, delay: 1d}}", head=ORDERS)
    assert "a label `column` needs `rows`" in error


def test_a_secret_in_place_of_its_variable_is_not_echoed(collect_errors):
    (error,) = collect_errors("webhook_env: https://example.org/hook/s3cret")
    assert "s3cret" not in error


def test_scalars_follow_yaml_1_2(write_config):
    text = "a: [no, on, NO, 12:30, 010, 1e3, 2025-01-06, true, ~]\n2024: x\nnull: y"
    data = read_document(write_config(text, head="")).data
    assert data == {
        "a": ["no", "on", "NO", "12:30", 10, 1000.0, "2025-01-06", True, None],
        "2024": "x",
        "null": "y",
    }


def test_anchors_merges_and_empty_blocks_work(write_config):
    text = """
        features:
          a: &count {kind: window, of: orders, stats: count, over: 7d}
          b: {<<: *count, over: 9d}
        candidates:"""
    assert read_project_file(write_config(text)).config.features["b"].outputs("b") == ["b_count_9d"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "featureproof init"),
        (b"a: 1\n\tb: 2", ":2: this is not valid YAML"),
        (b"name: caf\xe9", "save as UTF-8"),
        (b"a: 1\n---\nb: 2", "not valid YAML"),
        (None, "No such file"),
    ],
)
def test_unreadable_or_empty_file_is_rejected(tmp_path, content, message):
    if content is not None:
        (tmp_path / "featureproof.yaml").write_bytes(content)
    with pytest.raises(featureproof.FeatureproofError, match=message):
        featureproof.load(tmp_path)


def test_outcome_inherits_settles_after_from_the_label(write_config):
    text = EVERY_BLOCK.read_text().replace("tolerate: 0.01", "tolerate: 0.01, settles_after: 0s")
    outcomes = read_project_file(write_config(text, head="")).config.experiment.outcomes
    assert [outcome.settles_after for outcome in outcomes.values()] == ["2d", "0s"]
