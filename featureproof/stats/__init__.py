"""The statistics behind the gate: arrays in, estimates and verdicts out."""
