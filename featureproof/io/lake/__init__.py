"""Table formats, whose metadata determines which data files are live: Delta Lake and Iceberg."""
