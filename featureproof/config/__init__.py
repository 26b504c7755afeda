"""The project file: YAML parsing, option schemas, validation and model definitions."""
