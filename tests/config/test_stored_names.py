"""Names that are stored in models and feed fingerprints, pinned to the values of release 0.2.0.

Renaming one makes stored models unreadable or detaches them from their verdicts. Adding one is safe.
"""

from pathlib import Path

import pytest

from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import read_project_file
from featureproof.config.table import SEMANTIC_OPTIONS
from featureproof.transforms.kinds.registry import get_kind_class

OPTIONS_BY_KIND = {
    "bins": "bins method output sketch",
    "category": "",
    "column": "",
    "date_parts": "parts cyclic holidays",
    "elapsed": "unit",
    "embed": "against size smoothing folds by_entity seed",
    "expression": "",
    "frequency": "stat",
    "hash": "buckets seed second_hash output watch",
    "impute": "method value within",
    "levels": "one_hot_up_to below pool size seed",
    "lookup": "by max_age",
    "missing": "",
    "node2vec": "size p q walks length jitter seed",
    "one_hot": "min_share top max_width",
    "ordinal": "order",
    "path": "then buckets seed top",
    "power": "method",
    "running_scale": "half_life every min_rows",
    "scale": "method",
    "target_encode": "smoothing method folds by_entity seed",
    "text_embedding": "model revision dimensions",
    "text_shape": "parts",
    "tfidf": "max_terms min_rows ngrams stop_words dimensions",
    "window": "stats over where by offset half_life per",
}
TABLE_OPTIONS = "columns delay deleted happened_at key known_at overwritten sql static timezone where"


@pytest.fixture(scope="module")
def definition():
    return ModelDefinition.from_config(read_project_file(Path(__file__).with_name("every_block.yaml")).config)


def test_fingerprints_equal_those_of_release_0_2_0(definition):
    assert definition.fingerprint == "421237981cb1382a"
    assert definition.select_features(definition.modelled).fingerprint == "7b5ce7e176b063c9"


def test_semantics_keys_are_unchanged(definition):
    assert set(definition.get_semantics()) == {
        ("timezone",),
        ("question",),
        ("selection",),
        ("model", "kind"),
        *(("tables", name) for name in definition.tables),
        *(("features", name) for name in definition.features),
    }


@pytest.mark.parametrize("kind_name", OPTIONS_BY_KIND)
def test_kind_keeps_its_name_and_option_names(kind_name):
    expected = {"kind", "of", "reviewed", "replaces", *OPTIONS_BY_KIND[kind_name].split()}
    assert expected <= get_kind_class(kind_name).model_fields.keys()


def test_semantic_table_options_keep_their_names():
    assert set(TABLE_OPTIONS.split()) <= SEMANTIC_OPTIONS
