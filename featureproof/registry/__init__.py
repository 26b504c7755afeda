"""The deployed models, and the project state that merges them with the project file."""
