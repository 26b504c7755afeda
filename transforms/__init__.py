"""Pure dataframe computation: point-in-time joins, window kernels, feature kinds, learners and selection."""
