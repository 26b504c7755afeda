"""The project file's JSON Schema, for editors. It validates structure only, unlike `featureproof check`."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from featureproof.config.entries import CANDIDATE_CLASSES
from featureproof.config.project_config import ProjectConfig
from featureproof.transforms.core.options import wrap_in_list
from featureproof.transforms.kinds.registry import load_all_kinds

Schema = dict[str, Any]


class _InputSchemaGenerator(GenerateJsonSchema):
    """Describes options as they are written in the file, rather than after validation."""

    def function_before_schema(self, schema: Any) -> Schema:
        json_schema = super().function_before_schema(schema)
        accepts_single_item = schema["function"]["function"] is wrap_in_list
        return {"anyOf": [json_schema["items"], json_schema]} if accepts_single_item else json_schema

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def render_json_schema() -> str:
    """Return the schema as JSON text."""
    kinds = dict(sorted(load_all_kinds().items()))
    models = [
        (model, "validation") for model in (ProjectConfig, *CANDIDATE_CLASSES.values(), *kinds.values())
    ]
    references, model_schemas = models_json_schema(models, schema_generator=_InputSchemaGenerator)  # type: ignore[arg-type]
    definitions = model_schemas["$defs"]
    root = definitions.pop("ProjectConfig")
    blocks = root["properties"]

    feature, candidate = {"$ref": "#/$defs/Feature"}, {"$ref": "#/$defs/Candidate"}
    definitions["Feature"] = _build_kind_union(
        {name: references[kind, "validation"] for name, kind in kinds.items()}
    )
    definitions["Feature"]["properties"]["kind"]["anyOf"].append(
        {"type": "string", "pattern": "^[^:]+:[^:]+$", "description": "A kind of your own, as module:Class."}
    )
    definitions["Candidate"] = feature
    for key, candidate_class in reversed(CANDIDATE_CLASSES.items()):
        definitions["Candidate"] = {
            "if": {"required": [key], "not": {"required": ["kind"]}},
            "then": references[candidate_class, "validation"],
            "else": definitions["Candidate"],
        }
    for entries in (
        blocks["inputs"],
        blocks["features"],
        definitions["GroupCandidate"]["properties"]["group"],
    ):
        entries["additionalProperties"] = feature
    blocks["candidates"]["additionalProperties"] = candidate
    blocks["selection"]["items"] = _build_kind_union(_get_union_members(blocks["selection"]["items"]))
    learners = _get_union_members(blocks["model"])
    blocks["model"] = _build_kind_union(learners) | {
        "description": blocks["model"]["description"],
        "required": [],
    }
    blocks["model"] |= {"if": {"required": ["kind"]}, "else": learners["lightgbm"]}
    for block in blocks.values():
        if block.get("type") in ("object", "array"):  # with every entry commented out, a block is null
            block["type"] = [block["type"], "null"]
    document = {
        "$schema": _InputSchemaGenerator.schema_dialect,
        **root,
        "title": "featureproof.yaml",
        "$defs": definitions,
    }
    return json.dumps(document, indent=1) + "\n"


def _get_union_members(union: Schema) -> dict[str, Schema]:
    return {name: {"$ref": reference} for name, reference in union["discriminator"]["mapping"].items()}


def _build_kind_union(choices: dict[str, Schema]) -> Schema:
    """Return a schema that dispatches on `kind`, so that an editor reports only that kind's errors."""
    return {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"anyOf": [{"enum": list(choices)}]}},
        "allOf": [
            {"if": {"required": ["kind"], "properties": {"kind": {"const": name}}}, "then": options}
            for name, options in choices.items()
        ],
    }
