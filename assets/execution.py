"""Executing one step inside a Dagster run."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import dagster as dg

from featureproof.assets.checks import build_check_failure, build_check_results
from featureproof.assets.factory import StepAsset
from featureproof.assets.metadata import map_lineage_keys
from featureproof.assets.namespace import Namespace
from featureproof.assets.resource import SessionProvider
from featureproof.assets.tracebacks import suppress_tracebacks
from featureproof.pipeline.cache import release_cache
from featureproof.pipeline.graph import execute_step
from featureproof.pipeline.outputs import UpstreamOutputError, read_fingerprint
from featureproof.pipeline.run import RunSession
from featureproof.transforms.core.errors import ConfigError, FeatureproofError, RunFailedError

MAX_DEFERRALS = 20
DEFERRAL_SECONDS = 2


@dataclass(frozen=True)
class StepExecutor:
    namespace: Namespace
    step_names: Sequence[str]
    """The steps of the graph that Dagster has loaded."""

    def materialize_asset(
        self, context: dg.AssetExecutionContext, asset: StepAsset
    ) -> Iterator[dg.MaterializeResult]:
        """Execute the step of `asset`. Only errors that another attempt could avoid are retryable."""
        provider: SessionProvider = getattr(context.resources, self.namespace.resource_key)
        selected_steps = self._list_selected_steps(context)
        try:
            session = provider.open_session(context, self.step_names, selected_steps)
            if context.retry_number:
                release_cache(session.context.run_id)  # the failed attempt may have cached a partial read
            errors = provider.attempt_errors[self.namespace.get_op_name(asset.step.name)] = []
            failure = yield from self._execute_attempt(session, asset, errors)
        except UpstreamOutputError as error:
            message = error.format_message(self.namespace.get_asset_key(error.step_name).to_user_string())
            if error.step_name in selected_steps and error.step_name not in asset.step.upstream:
                # The loaded graph lacks this edge, for example because it predates a promotion.
                raise dg.RetryRequested(MAX_DEFERRALS, DEFERRAL_SECONDS) from RunFailedError(message)
            failure = dg.Failure(message, allow_retries=False)
        except FeatureproofError as error:
            failure = dg.Failure(str(error), allow_retries=not isinstance(error, ConfigError))
        if failure:
            retry_policy = context.op_def.retry_policy or context.job_def.op_retry_policy
            if not (failure.allow_retries and retry_policy):  # so the failure hook runs next
                provider.traceback_suppression.enter_context(suppress_tracebacks())
            raise failure  # outside the handlers, or Dagster would show the original error too

    @cached_property
    def failure_hook(self) -> dg.HookDefinition:
        """The hook that adds a step's errors to the session. It runs only after the last retry."""
        resource_key = self.namespace.resource_key

        @dg.failure_hook(name="record_failure", required_resource_keys={resource_key})
        def record_failure(context: dg.HookContext) -> None:
            provider: SessionProvider = getattr(context.resources, resource_key)
            provider.traceback_suppression.close()
            if provider.session:
                errors = provider.attempt_errors.get(context.step_key)
                provider.session.errors += errors or [RunFailedError(str(context.op_exception))]

        return record_failure

    def _execute_attempt(
        self, session: RunSession, asset: StepAsset, errors: list[Exception]
    ) -> Generator[dg.MaterializeResult, None, dg.Failure | None]:
        """Yield the result of `asset`, and return the failure of a blocking check. Add errors to `errors`."""
        try:
            with session.track_step(asset.step.name, errors):
                summary = asset.summarize_output(
                    session.context, execute_step(session.context, asset.step.name)
                )
        except KeyboardInterrupt, dg.DagsterExecutionInterruptedError:  # after which Dagster runs no hook
            session.errors.append(RunFailedError("The run was interrupted."))
            raise
        messages = [summary.get_failure(check) for check in asset.checks if check.blocking]
        errors += [RunFailedError(message) for message in messages if message]
        metadata = map_lineage_keys(summary.metadata, self.namespace.prefix_key)
        yield dg.MaterializeResult(
            metadata={"night": session.context.run_date, "mode": session.context.mode, **metadata},
            check_results=build_check_results(asset.checks, summary),
            # Downstream steps verify this fingerprint, so Dagster's stale markers agree with them.
            data_version=dg.DataVersion(read_fingerprint(session.context, asset.step.name)),
        )
        return build_check_failure(asset.checks, summary)

    def _list_selected_steps(self, context: dg.AssetExecutionContext) -> list[str]:
        selected_ops = set(context.run.step_keys_to_execute or context.job_def.graph.node_names())
        return [name for name in self.step_names if self.namespace.get_op_name(name) in selected_ops]
