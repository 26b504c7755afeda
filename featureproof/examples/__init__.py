"""Example projects on published data, ready to be written to a directory and replayed."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

from featureproof.config.document import PROJECT_FILE
from featureproof.io.atomic_write import write_atomically
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.errors import FeatureproofError, suggest_correction


@dataclass(frozen=True)
class Example:
    """The run dates that the demo replays, both ends included."""

    first_run_date: date
    last_run_date: date
    every: Duration


EXAMPLES = {
    # A label takes 28 days to settle, so a test that starts on the first night is decided within these nine.
    "retail": Example(date(2017, 11, 5), date(2017, 12, 31), Duration("7d")),
    "flights": Example(date(2013, 11, 3), date(2013, 12, 29), Duration("7d")),
}


def write_example(name: str, directory: Path | str) -> Path:
    """Write the example's project file, data and credit to `directory`; return the project file's path.

    Files that are already there and equal are left alone. If any differs, nothing is written.
    """
    if name not in EXAMPLES:
        raise FeatureproofError(f'There is no example "{name}". {suggest_correction(name, EXAMPLES)}')
    source_directory, directory = Path(__file__).parent / name, Path(directory)
    files = {
        directory / path.relative_to(source_directory): path.read_bytes()
        for path in source_directory.rglob("*")
        if path.is_file()
    }
    try:
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise FeatureproofError(
                    f"{path} already exists and differs from the {name} example's. "
                    "Choose another directory, or use `featureproof replay` to run the existing project."
                )
        for path, content in files.items():
            if not path.exists():
                # A partial file would be taken for a user's edit on the next call.
                with write_atomically(path, durable=False) as temporary_path:
                    temporary_path.write_bytes(content)
    except OSError as error:
        raise FeatureproofError(
            f"Cannot write the {name} example to {directory}: {error.strerror}. Choose another directory."
        ) from None
    return directory / PROJECT_FILE
