"""One module per command or group of commands. Imports are deferred, so that `--help` is fast."""
