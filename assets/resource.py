"""The Dagster resource through which the steps of one process share the state lock and the run context."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import dagster as dg

from featureproof.assets.locking import fail_abandoned_run, wait_for_lock
from featureproof.pipeline.alerts import alert_on_error
from featureproof.pipeline.run import ResumePolicy, RunSession, open_run
from featureproof.pipeline.step_names import COMMIT, is_table_step
from featureproof.storage.state_directory import StateDirectory
from featureproof.transforms.core.errors import FeatureproofError

_CONFIG_SCHEMA = {
    "date": dg.Field(
        str, is_required=False, description="The run date, such as 2025-01-31. The latest by default."
    ),
    "override": dg.Field(
        str,
        is_required=False,
        description="Your reason for letting the project file replace the champion untested.",
    ),
}


@dataclass
class SessionProvider:
    """Opens the session at a process's first step, so that it starts after the host's upstream assets."""

    project_path: Path
    state_directory: StateDirectory
    config: Mapping[str, str] = field(default_factory=dict)
    session: RunSession | None = None
    attempt_errors: dict[str, list[Exception]] = field(default_factory=dict)
    """By op name, the errors of its latest attempt. They reach `session` only if Dagster does not retry."""
    exit_stack: ExitStack = field(default_factory=ExitStack)
    traceback_suppression: ExitStack = field(default_factory=ExitStack)
    """Open from a step's expected failure until Dagster has recorded it."""

    def open_session(
        self, context: dg.AssetExecutionContext, steps: Collection[str], selected_steps: Collection[str]
    ) -> RunSession:
        """Return the session of `context`'s Dagster run, which executes `selected_steps` out of `steps`."""
        if self.session is None:
            path, home, run = self.project_path, self.state_directory.path, context.run
            resume = _get_resume_policy(steps, selected_steps)
            is_complete = COMMIT in selected_steps and (resume != "always" or run.parent_run_id is not None)
            with alert_on_error(path, home), ExitStack() as stack:
                run_date = _parse_run_date(self.config.get("date"))
                stack.enter_context(wait_for_lock(context, self.state_directory))
                fail_abandoned_run(path, self.state_directory, context.instance, run.run_id)
                self.session = stack.enter_context(
                    open_run(
                        path,
                        home,
                        run_date=run_date,
                        override=self.config.get("override"),
                        resume=resume,
                        owner=run.run_id,
                        is_preview=not is_complete,
                    )
                )
                self.exit_stack.push(stack.pop_all())
        return self.session


def build_session_resource(
    project_path: Path, state_directory: StateDirectory, session: RunSession | None = None
) -> dg.ResourceDefinition:
    """Return the resource of a project. It opens its own session unless `session` is given."""

    @dg.resource(config_schema=_CONFIG_SCHEMA, description="The run date, and the lock on the home.")
    def create_provider(context: dg.InitResourceContext) -> Iterator[SessionProvider]:
        provider = SessionProvider(project_path, state_directory, context.resource_config, session)
        with provider.exit_stack, provider.traceback_suppression:
            yield provider

    return create_provider


def _get_resume_policy(steps: Collection[str], selected_steps: Collection[str]) -> ResumePolicy:
    """A selection that omits a table needs the latest run's output for it."""
    is_selected = [name in selected_steps for name in steps if is_table_step(name)]
    if all(is_selected):
        return "never"
    return "if_uncommitted" if any(is_selected) else "always"


def _parse_run_date(text: str | None) -> date | None:
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise FeatureproofError(f'date: "{text}" is not a date. Write it like 2025-01-31.') from None
