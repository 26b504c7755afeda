"""The base class of every section of the project file."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails, PydanticCustomError

from featureproof.transforms.core.errors import suggest_correction


class Options(BaseModel):
    """Frozen options that reject unknown keys. A field's docstring is its entry in the option reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_closest_key(cls, data: Any, validate: Any) -> Self:
        try:
            return validate(data)
        except ValidationError as error:
            details: list[InitErrorDetails] = []
            for detail in error.errors():
                message, location = detail["msg"], detail["loc"]
                if detail["type"] == "extra_forbidden" and len(location) == 1:
                    message = f"unknown key. {suggest_correction(str(location[0]), cls.model_fields)}"
                custom_error = PydanticCustomError(detail["type"], "{text}", {"text": message})
                details.append({"type": custom_error, "loc": location, "input": detail["input"]})
            raise ValidationError.from_exception_data(cls.__name__, details) from None

    def to_dict(self) -> dict[str, Any]:
        """Return the options as JSON data in the project file's form, omitting default values."""
        kind = {"kind": self.kind} if hasattr(self, "kind") else {}
        return kind | self.model_dump(mode="json", exclude_defaults=True)


def wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


T = TypeVar("T")  # a `type` statement would become a named definition in the JSON Schema
OneOrMore = Annotated[list[T], Field(min_length=1), BeforeValidator(wrap_in_list)]
"""A non-empty list. The project file may give a single item without brackets."""
