"""The contract of feature kinds, as a test that can be run on a custom kind."""

from collections.abc import Mapping
from contextlib import nullcontext

from featureproof.testing.contract import CONTRACT_CHECKS
from featureproof.testing.harness import ContractViolationError, KindHarness
from featureproof.testing.new_process import NewProcess
from featureproof.transforms.engine.kind import Kind

__all__ = ["NewProcess", "check_kind"]


def check_kind(
    kind: Kind | type[Kind], *, inputs: Mapping[str, Kind] | None = None, process: NewProcess | None = None
) -> None:
    """Raise `AssertionError`, naming the clause and the cause, if `kind` violates the contract.

    A class is instantiated from its `example`. `inputs` are the features that it reads, by name. Several
    checks can share one `process`, which avoids starting Python for each.
    """
    __tracebackhide__ = True
    if isinstance(kind, type):
        if not kind.example:
            raise AssertionError(f"{kind.__name__} has no `example` to test. Set one, or pass an instance.")
        required_options = {"kind": kind.__name__} if kind.model_fields["kind"].is_required() else {}
        kind = kind.model_validate(required_options | kind.example)
    with nullcontext(process) if process else NewProcess() as worker:
        harness = KindHarness(kind, dict(inputs or {}), worker.compute_values)
        for clause, check in CONTRACT_CHECKS.items():
            prefix = f'{type(kind).__name__} violates the contract clause "{clause}"'
            try:
                check(harness)
            except ContractViolationError as violation:
                raise AssertionError(f"{prefix}: {violation}") from violation.__cause__
            except Exception as error:
                raise AssertionError(f"{prefix}: it raised {type(error).__name__}: {error}") from error
