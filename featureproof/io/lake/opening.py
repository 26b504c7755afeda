"""Choosing the reader for a lake table."""

from featureproof.io.file_batch import UnreadableSourceError
from featureproof.io.lake.base import LakeTable
from featureproof.io.lake.detection import (
    ICEBERG_METADATA_SUFFIXES,
    LakeFormat,
    build_partial_read_error,
)
from featureproof.io.location import Location


def open_lake_table(location: Location) -> LakeTable | None:
    """Open the table at `location`, importing its optional library. Return `None` for plain files."""
    lake_format, filesystem, root = location.detect_lake_format(), location.filesystem, location.root
    if lake_format is None:
        return None
    if lake_format is LakeFormat.HUDI:
        raise build_partial_read_error(lake_format, root)
    try:
        if lake_format is LakeFormat.DELTA:
            from featureproof.io.lake.delta import DeltaReader

            return DeltaReader(
                filesystem, root, f"{location.base}?{location.query}" if "://" in location.base else root
            )
        from featureproof.io.lake.iceberg import IcebergReader
    except ImportError:
        extra = lake_format.name.lower()
        raise UnreadableSourceError(
            f"is {lake_format.description}, which needs: pip install 'featureproof[{extra}]'."
        ) from None
    if root.endswith(ICEBERG_METADATA_SUFFIXES):
        return IcebergReader(filesystem, root.rsplit("/", 2)[0], root)
    return IcebergReader(filesystem, root, None)
