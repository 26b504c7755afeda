"""Every built-in kind satisfies the contract, and each clause detects a kind that violates it."""

import random
import subprocess
import sys
import textwrap
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from featureproof.testing import NewProcess, check_kind
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.kinds.registry import get_kind_class, list_kind_names

TAXONOMY = ["row.department", "row.category", "row.product"]
VARIANTS = [
    ("window", {"of": "orders.amount", "stats": ["median", "last", "trend"], "over": "all", "offset": "2d"}),
    ("window", {"of": "orders.status", "stats": ["mode", "distinct"], "over": "30d", "by": []}),
    ("date_parts", {"of": "customers.signed_up_at", "cyclic": "month", "holidays": "GB"}),
    ("target_encode", {"of": "customers.city", "smoothing": "auto"}),
    ("target_encode", {"of": "row.product", "method": "out_of_fold"}),
    ("target_encode", {"of": TAXONOMY, "method": "out_of_fold", "smoothing": "auto"}),
    ("scale", {"of": "row.price"}),
    ("scale", {"of": "row.price", "method": "min_max"}),
    ("power", {"of": "customers.income", "method": "box_cox"}),
    ("power", {"of": "row.price", "method": "log1p"}),
    ("bins", {"of": "row.price", "method": "equal_width", "output": "columns"}),
    ("bins", {"of": "row.price", "bins": 40, "sketch": True, "output": "columns"}),
    ("running_scale", {"of": "customers.income", "every": "1d"}),
    ("impute", {"of": "row.size", "within": ["row.department", "customers.city"]}),
    ("impute", {"of": "row.price", "method": "mode"}),
    ("impute", {"of": "customers.city", "value": "unknown"}),
    ("tfidf", {"of": "row.note", "ngrams": 2, "dimensions": 4, "stop_words": ["the"]}),
]


@pytest.fixture(scope="module")
def process():
    with NewProcess() as process:
        yield process


@pytest.mark.parametrize("name", list_kind_names())
def test_every_kind_satisfies_the_contract(name, process):
    check_kind(get_kind_class(name), process=process)


@pytest.mark.parametrize(("name", "options"), VARIANTS, ids=[name for name, _ in VARIANTS])
def test_option_variants_satisfy_the_contract(name, options, process):
    check_kind(get_kind_class(name)(**options), process=process)


def test_chained_kinds_satisfy_the_contract(process):
    inputs = {
        "filled": get_kind_class("impute")(of="customers.income"),
        "band": get_kind_class("bins")(of="filled"),
    }
    check_kind(get_kind_class("target_encode")(of="band"), inputs=inputs, process=process)


class ValidKind(Kind):
    """A kind that satisfies the contract. Each subclass adds one fault."""

    example: ClassVar = {"of": "row.price"}

    def compute(self, name, scope, state):
        return pd.DataFrame({name: self.compute_values(scope, state)})

    def compute_values(self, scope, state):
        return scope.numbers(self.of)


class FittedKind(ValidKind):
    learns: ClassVar = True


class Misnamed(ValidKind):
    def compute(self, name, scope, state):
        return pd.DataFrame({f"{name}_value": self.compute_values(scope, state)})


class Unprefixed(ValidKind):
    def outputs(self, name):
        return None

    def compute(self, name, scope, state):
        return pd.DataFrame({"price": self.compute_values(scope, state)})


class DropsNulls(ValidKind):
    def compute_values(self, scope, state):
        return scope.column(self.of).dropna()


class NotesNeedState(ValidKind):
    def notes(self, graph, state):
        return [state["finding"]]


class ReadsUnknownColumn(ValidKind):
    example: ClassVar = {"of": "row.weight"}


class ReadsUndeclaredColumn(ValidKind):
    def compute_values(self, scope, state):
        return scope.numbers(self.of) / scope.numbers("customers.income")


class Unseeded(FittedKind):
    def fit(self, scope, label):
        return {"shift": random.random()}

    def compute_values(self, scope, state):
        return scope.numbers(self.of) + state["shift"]


class CentresTheBatch(ValidKind):
    def compute_values(self, scope, state):
        return scope.numbers(self.of) - scope.column(self.of).mean()


class ReadsTheWholeTable(ValidKind):
    example: ClassVar = {"of": "orders.amount"}

    def compute_values(self, scope, state):
        totals = scope.world.tables["orders"].frame.groupby("customer_id")["amount"].sum()
        return scope.rows["customer_id"].map(totals)


class IncludesThePresent(ReadsTheWholeTable):
    def compute_values(self, scope, state):
        return np.searchsorted(np.sort(scope.world.tables["orders"].known_at), scope.as_of, side="right")


class FitsOnTheWholeTable(FittedKind):
    example: ClassVar = {"of": "orders.amount"}

    def fit(self, scope, label):
        return {"mean": scope.world.tables["orders"].frame["amount"].mean()}

    def compute_values(self, scope, state):
        return np.full(len(scope), state["mean"])


class NaiveTargetEncoder(FittedKind):
    example: ClassVar = {"of": "row.department"}

    def fit(self, scope, label):
        return pd.Series(label).groupby(scope.column(self.of)).mean().to_dict()

    def compute_values(self, scope, state):
        return scope.column(self.of).map(state).astype(float)


class HasNonJsonState(FittedKind):
    def fit(self, scope, label):
        return {"edges": np.arange(3)}


class HasExternalState(FittedKind):
    external_state: ClassVar = {}

    def fit(self, scope, label):
        self.external_state["mean"] = scope.column(self.of).mean()
        return {}

    def compute_values(self, scope, state):
        return scope.numbers(self.of) - self.external_state["mean"]


class HasIntegerStateKeys(FittedKind):
    def fit(self, scope, label):
        return {"factors": {1: 2.0}}

    def compute_values(self, scope, state):
        print("output that must not be parsed as a reply")
        return scope.numbers(self.of) * state["factors"].get(1, 0)


class UsesPythonsHash(ValidKind):
    example: ClassVar = {"of": "row.department"}

    def compute_values(self, scope, state):
        return [hash(str(value)) % 10**6 for value in scope.column(self.of)]


class FailsOnNulls(ValidKind):
    example: ClassVar = {"of": "row.department"}

    def compute_values(self, scope, state):
        return [len(value) for value in scope.column(self.of)]


class FailsOnUnseenValues(FittedKind):
    example: ClassVar = {"of": "row.department"}

    def fit(self, scope, label):
        return scope.column(self.of).value_counts().to_dict()

    def compute_values(self, scope, state):
        return scope.column(self.of).map(lambda value: state[value], na_action="ignore").astype(float)


class DividesBySpread(FittedKind):
    def fit(self, scope, label):
        return {"range": scope.column(self.of).max() - scope.column(self.of).min()}

    def compute_values(self, scope, state):
        return scope.column(self.of) / state["range"]


class FailsOnZeroRows(ValidKind):
    def compute_values(self, scope, state):
        return scope.numbers(self.of) + 0 * scope.as_of[0]


@pytest.mark.parametrize(
    ("kind", "explanation"),
    [
        (Misnamed, r"outputs are as declared.*\['feature_value'\], but `outputs` says \['feature'\]"),
        (Unprefixed, 'outputs are as declared.*a column "price"'),
        (DropsNulls, "outputs are as declared.*are not the scope's 300"),
        (NotesNeedState, "`notes` with an empty state.*KeyError"),
        (ReadsUnknownColumn, r'which holds orders\(amount, status\).*no column "weight"'),
        (ReadsUndeclaredColumn, 'only the columns that its `references` list.*no column "income"'),
        (Unseeded, "the same values.*Seed anything random"),
        (CentresTheBatch, "scored alone.*a value of feature goes from"),
        (ReadsTheWholeTable, "data known later.*`as_of` on is removed"),
        (IncludesThePresent, "data known later.*`as_of` on is removed"),
        (FitsOnTheWholeTable, "data known later.*after the last training row"),
        (NaiveTargetEncoder, "own label.*Override `compute_for_training`"),
        (HasNonJsonState, "saved state.*not plain JSON data"),
        (HasExternalState, "new process.*KeyError: 'mean'"),
        (HasIntegerStateKeys, "new process.*with text for keys"),
        (UsesPythonsHash, "new process.*avoid Python's `hash`"),
        (FailsOnNulls, "when served only nulls, it raised TypeError"),
        (FailsOnUnseenValues, "when served values that training never saw, it raised KeyError"),
        (DividesBySpread, "when trained on a constant column, feature holds an infinity"),
        (FailsOnZeroRows, "when served zero rows, it raised IndexError"),
    ],
)
def test_injected_fault_is_detected_and_explained(kind, explanation, process):
    with pytest.raises(
        AssertionError, match=f"^{kind.__name__} violates the contract clause .*{explanation}"
    ):
        check_kind(kind, process=process)


def test_base_kind_passes_without_injected_faults(process):
    check_kind(ValidKind, process=process)


def test_class_must_have_an_example_and_be_importable(process):
    class Local(ValidKind):
        pass

    with pytest.raises(AssertionError, match="Kind has no `example`"):
        check_kind(Kind)
    with pytest.raises(AssertionError, match="Define it at the top level of a file"):
        check_kind(Local, process=process)


@pytest.mark.slow
@pytest.mark.parametrize("guarded", [True, False])
def test_script_can_check_its_own_kind_without_recursive_subprocesses(guarded, tmp_path):
    script = f"""
        from featureproof import Kind
        from featureproof.testing import check_kind

        class Same(Kind):
            def compute(self, name, scope, state):
                return scope.column(self.of).to_frame(name)

        if {"__name__ == '__main__'" if guarded else True}:
            check_kind(Same(kind="same", of="row.price"))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    result = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert result.returncode == (0 if guarded else 1), result.stderr
    assert guarded or "Put that under" in result.stderr
