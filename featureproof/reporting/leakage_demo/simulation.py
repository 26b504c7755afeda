"""Simulated payments at 200 merchants, and a fraud model trained on each encoding of the merchant."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from featureproof.transforms.core.columns import Floats
from featureproof.transforms.engine.graph import FeatureGraph
from featureproof.transforms.engine.scope import FeatureInputs, Scope
from featureproof.transforms.kinds.target_encode import TargetEncode
from featureproof.transforms.models.learners import Linear
from featureproof.transforms.models.links import LOGIT
from featureproof.transforms.models.metrics import compute_auc
from featureproof.transforms.models.task import create_task

Method = Literal["naive", "out_of_fold"]

MERCHANT_COUNT = 200
VALIDATION_ROWS_PER_TRAINING_ROW = 10


@dataclass(frozen=True)
class Payments:
    """Each payment's merchant and standardised amount, and whether it was fraud."""

    rows: pd.DataFrame
    label: Floats


@dataclass(frozen=True)
class EncodingResult:
    """A model's AUC on its training rows and on new ones, and the rate that each training row was given."""

    training: float
    validation: float
    encoded: Floats


def simulate_payments(seed: int = 0) -> tuple[Payments, Payments]:
    """Return training and validation payments. Merchants differ in risk, and most have few payments."""
    generator = np.random.default_rng(seed)
    risk = generator.normal(0, 0.7, MERCHANT_COUNT)
    merchant_ids = np.repeat(
        np.arange(MERCHANT_COUNT), np.ceil(generator.lognormal(1.1, 1.1, MERCHANT_COUNT)).astype(int)
    )

    def sample_payments(merchant: np.ndarray) -> Payments:
        amount = generator.normal(size=len(merchant))
        fraud = generator.random(len(merchant)) < LOGIT.to_scores(risk[merchant] + 0.7 * amount - 1.2)
        return Payments(pd.DataFrame({"merchant": merchant, "amount": amount}), fraud.astype(np.float64))

    training, validation = (
        sample_payments(merchant_ids),
        sample_payments(np.tile(merchant_ids, VALIDATION_ROWS_PER_TRAINING_ROW)),
    )
    return training, validation


def average_results(
    samples: list[tuple[Payments, Payments]], method: Method, smoothing: float
) -> EncodingResult:
    """Return the mean AUCs of `samples`, since one sample is too noisy, with the first one's encodings."""
    results = [evaluate_encoding(*sample, method, smoothing) for sample in samples]
    training, validation = np.mean(
        [(result.training, result.validation) for result in results], axis=0
    ).tolist()
    return EncodingResult(training, validation, results[0].encoded)


def evaluate_encoding(
    training: Payments, validation: Payments, method: Method, smoothing: float
) -> EncodingResult:
    """Return the AUCs of a logistic regression on the amount and the encoded merchant."""
    kind = TargetEncode(of=["row.merchant"], method="out_of_fold", smoothing=[smoothing])
    inputs = FeatureInputs(FeatureGraph(["merchant"], "UTC", {}, {"rate": kind}), {})

    def create_scope(payments: Payments) -> Scope:
        return Scope(inputs, payments.rows.assign(as_of=pd.Timestamp(0, tz="UTC")))

    scope = create_scope(training)
    state = scope.fit_features(["rate"], training.label).states["rate"]

    def encode_for_serving(payments: Payments) -> pd.DataFrame:
        return kind.compute("rate", create_scope(payments), state)

    # No kind has a naive mode. Serving the training rows makes one, since the state holds their own labels.
    encoded = encode_for_serving(training) if method == "naive" else scope.compute_feature("rate")
    matrix = encoded.assign(amount=training.rows["amount"])
    model = Linear(strength=0.01).fit(matrix, training.label, create_task("log_loss"))
    scores = model.predict(encode_for_serving(validation).assign(amount=validation.rows["amount"]))
    return EncodingResult(
        compute_auc(training.label, model.predict(matrix)),
        compute_auc(validation.label, scores),
        encoded["rate"].to_numpy(),
    )
