"""`featureproof schema`: the JSON Schema of the project file."""


def print_schema() -> None:
    """Print the project file's JSON Schema, for completion in an editor."""
    from featureproof.config.json_schema import render_json_schema

    print(render_json_schema(), end="")
