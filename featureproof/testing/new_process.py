"""A subprocess that serves a kind from only its options and saved state."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache, reduce
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, Self

from featureproof.testing.harness import FEATURE_NAME, ContractViolationError, Values, to_value_lists
from featureproof.testing.sample import generate_sample_data
from featureproof.transforms.engine.kind import Kind
from featureproof.transforms.engine.scope import FittedStates, Scope, State

SUBPROCESS_VARIABLE = "FEATUREPROOF_CHECKING_KINDS"
STARTUP_CODE = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    f"from {__name__} import serve_requests; serve_requests()"
)


class NewProcess:
    """A second Python process, which starts at once and lasts until its `with` block ends."""

    def __init__(self) -> None:
        if os.environ.get(SUBPROCESS_VARIABLE):
            raise RuntimeError(
                'importing this file calls check_kind. Put that under `if __name__ == "__main__"`'
            )
        self._process = subprocess.Popen(
            [sys.executable, "-c", STARTUP_CODE, _serialize_import_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {SUBPROCESS_VARIABLE: "1", "PYTHONHASHSEED": "random"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def compute_values(self, features: dict[str, Kind], states: dict[str, State]) -> Values:
        """Return the values that the subprocess computes for the sample's rows."""
        serialized_kinds = {name: _serialize_kind(kind) for name, kind in features.items()}
        try:
            serialized_states = json.dumps(states)
        except (TypeError, ValueError) as error:
            raise ContractViolationError(
                f"its state is not plain JSON data ({error}). Convert NumPy values with `.tolist()`."
            ) from None
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        print(
            _serialize_import_path(),
            json.dumps(serialized_kinds),
            serialized_states,
            sep="\t",
            file=requests,
            flush=True,
        )
        reply = json.loads(replies.readline() or '{"error": "a crash"}')
        if "error" in reply:
            raise ContractViolationError(
                f"the subprocess failed with {reply['error']}. "
                "Keep all that `fit` learns in the state it returns."
            )
        return reply["values"]


def serve_requests() -> None:
    """Run the subprocess: write one line of JSON for each request line on standard input."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a kind prints must stay out of the replies
    data = generate_sample_data()
    for line in sys.stdin:
        sys.path[:], serialized_kinds, states = map(json.loads, line.split("\t"))
        try:
            features = {name: _deserialize_kind(**fields) for name, fields in serialized_kinds.items()}
            reply: dict[str, Any] = {
                "values": to_value_lists(
                    Scope(data.build_inputs(features), data.rows, FittedStates(states)).compute_feature(
                        FEATURE_NAME
                    )
                )
            }
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=replies, flush=True)


def _serialize_import_path() -> str:
    return json.dumps([str(entry) for entry in sys.path])


def _serialize_kind(kind: Kind) -> dict[str, Any]:
    cls = type(kind)
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if file is None or "<locals>" in cls.__qualname__:
        raise ContractViolationError(
            f"a new process cannot import {cls.__qualname__}. Define it at the top level of a file."
        )
    options = kind.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return {"module": cls.__module__, "file": file, "name": cls.__qualname__, "options": options}


def _deserialize_kind(module: str, file: str, name: str, options: dict[str, Any]) -> Kind:
    return reduce(getattr, name.split("."), _load_module(module, file)).model_validate(options)


@cache
def _load_module(module: str, file: str) -> Any:
    """Import `module` by name, or from `file` if the name does not resolve to it, as for a script."""
    with suppress(ImportError):
        if getattr(loaded_module := import_module(module), "__file__", None) == file:
            return loaded_module
    loader = SourceFileLoader(f"_checked_{len(sys.modules)}", file)
    loaded_module = sys.modules[loader.name] = ModuleType(loader.name)
    loaded_module.__file__ = file
    loader.exec_module(loaded_module)
    return loaded_module
