"""Moving a table's history aside, so that the next run starts a new one."""

from pathlib import Path

from featureproof.ingestion.history import UNREAD, is_mark
from featureproof.ingestion.snapshot_log import SnapshotLog
from featureproof.storage.parquet import read_batches, read_columns, read_metadata, write_batches
from featureproof.transforms.core.errors import RunFailedError

BATCH_BYTES = 256e6


def archive_history(path: Path, destination: Path) -> Path:
    """Move the history at `path` to `destination`, without the columns that no run has read."""
    try:
        log, columns = SnapshotLog.from_dict(read_metadata(path)), read_columns(path)
    except RunFailedError:  # a damaged file is a reason to start again
        return path.rename(destination)
    if log.read_columns is None:
        return path.rename(destination)
    read_columns_folded = {name.casefold() for name in log.read_columns}
    retained = [
        name
        for name in columns
        if name.removeprefix(UNREAD).casefold() in read_columns_folded
        or (is_mark(name) and not name.startswith(UNREAD))
    ]
    batches = (batch.select(retained).replace_schema_metadata() for batch in read_batches(path, BATCH_BYTES))
    write_batches(destination, batches, log.to_dict())
    path.unlink()
    return destination
