"""`featureproof check`."""

from featureproof.orchestration.commands.arguments import (
    DEFAULT_PROJECT_FILE,
    HomeOption,
    ProjectFileArgument,
)


def check_project_file(file: ProjectFileArgument = DEFAULT_PROJECT_FILE, home: HomeOption = None) -> None:
    """Report every error in the project file and its tables. Nothing is stored."""
    from featureproof.io.clock import get_current_timestamp
    from featureproof.orchestration.terminal import show_progress
    from featureproof.pipeline.check import check_project
    from featureproof.transforms.core.errors import ConfigError

    with show_progress("Checking"):
        result = check_project(file, home, get_current_timestamp())
    for note in result.notes:
        print(f"Note: {note}")
    if result.errors:
        raise ConfigError(result.errors)
    width = max(map(len, result.row_counts), default=0)
    for name, size in result.row_counts.items():
        print(f"{name:<{width}}  {size:>12,}")
    print("No mistakes found.")
