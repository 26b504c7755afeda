import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from featureproof.io.text_models import load_text_model
from featureproof.transforms.core.errors import FeatureproofError

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["This is an example sentence", "Each sentence is converted", "", "退款 " * 5_000]


@pytest.fixture(scope="module")
def model():
    return load_text_model(MODEL)


@pytest.fixture(scope="module")
def model_files(model):
    from huggingface_hub import hf_hub_download

    return [
        Path(hf_hub_download(MODEL, name, revision=model.revision))
        for name in ("tokenizer.json", "onnx/model.onnx")
    ]


@pytest.fixture
def model_directory(model_files, tmp_path):
    (tmp_path / "mine").mkdir()
    shutil.copy(model_files[0], tmp_path / "mine")
    (tmp_path / "mine" / "model.onnx").symlink_to(model_files[1])
    return tmp_path / "mine"


def test_vectors_equal_a_padded_batch_with_masked_mean_pooling(model, model_files):
    import onnxruntime
    from tokenizers import Tokenizer

    encoded = Tokenizer.from_file(model_files[0]).compile().encode_batch(TEXTS)
    ids, mask = (
        np.array([encoding.ids for encoding in encoded]),
        np.array([encoding.attention_mask for encoding in encoded]),
    )
    feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    summed = (onnxruntime.InferenceSession(model_files[1]).run(None, feed)[0] * mask[:, :, None]).sum(axis=1)
    np.testing.assert_allclose(
        model.embed(TEXTS), summed / np.linalg.norm(summed, axis=1)[:, None], atol=1e-5
    )


def test_embedding_does_not_depend_on_the_batch(model):
    np.testing.assert_array_equal(model.embed(TEXTS[1:2])[0], model.embed(TEXTS)[1])
    assert model.embed([]).shape == (0, 384)


def test_downloaded_model_loads_without_the_network_and_with_telemetry_off(model):
    script = (
        "import os; from featureproof.io.text_models import load_text_model\n"
        f"print(load_text_model({MODEL!r}).revision, os.environ['ORT_DISABLE_TELEMETRY'])\n"
        "from huggingface_hub import constants; print(constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    process = subprocess.run(
        [sys.executable, "-c", script],
        env=environment | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert process.stdout.split() == [model.revision, "1", "True"], process.stderr


def test_local_model_is_pinned_by_its_checksum(model, model_directory):
    local_model = load_text_model("mine", directory=model_directory.parent)
    np.testing.assert_array_equal(local_model.embed(TEXTS[:2]), model.embed(TEXTS[:2]))
    assert load_text_model(str(model_directory), local_model.revision) is local_model
    with (model_directory / "tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(FeatureproofError, match=f"not the revision {local_model.revision}"):
        load_text_model(str(model_directory), local_model.revision)


def test_directory_without_a_usable_model_is_rejected(model_directory):
    (model_directory / "model.onnx").unlink()
    with pytest.raises(FeatureproofError, match=r"must be a directory with tokenizer\.json and"):
        load_text_model("./mine", directory=model_directory.parent)
    (model_directory / "model.onnx").write_text("not a model")
    with pytest.raises(FeatureproofError, match="does not contain a usable sentence model"):
        load_text_model(str(model_directory))


def test_invalid_model_name_is_rejected():
    with pytest.raises(FeatureproofError, match='could not download "not/a/name" from the Hugging Face Hub'):
        load_text_model("not/a/name")


def test_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(FeatureproofError, match=r"need onnxruntime.*featureproof\[embeddings\]"):
        load_text_model(MODEL)
