# Read by plain `dagster dev` in this folder.
telemetry:
  enabled: false
