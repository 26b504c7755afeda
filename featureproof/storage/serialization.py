"""Conversion between dataclasses and JSON data, with stored keys that are independent of Python names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from types import NoneType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from pydantic_core import to_json

type JsonObject = dict[str, Any]
type _Decoder = Callable[[Any], Any]


@dataclass(frozen=True)
class StoredAs:
    """Annotation that gives a field's stored key. A field without it is stored under its Python name.

    With `optional`, the key is left out while the value is None. Such a field can be added without a
    migration, since earlier records serialize as before.
    """

    key: str
    optional: bool = False


@dataclass(frozen=True)
class _StoredField:
    name: str
    stored_as: StoredAs
    decode: _Decoder | None


def to_standard_json(data: Any) -> str:
    """Return `data` as standard JSON. NumPy values become Python values; NaN and infinity become null."""
    return to_json(data, inf_nan_mode="null", fallback=lambda value: value.tolist()).decode()


def to_stored_dict(instance: Any) -> JsonObject:
    """Return the fields of the dataclass `instance` by stored key, with nested dataclasses converted too."""
    return {
        field.stored_as.key: _encode_value(value)
        for field in _get_stored_fields(instance.__class__)
        if (value := getattr(instance, field.name)) is not None or not field.stored_as.optional
    }


def from_stored_dict[T](data_type: type[T], data: Mapping[str, Any]) -> T:
    """Invert `to_stored_dict`. A missing key gives the field's default, and an unknown key is ignored."""
    values = {}
    for field in _get_stored_fields(data_type):  # type: ignore[arg-type]
        if field.stored_as.key in data:
            value = data[field.stored_as.key]
            values[field.name] = field.decode(value) if field.decode and value is not None else value
    return data_type(**values)


def list_stored_keys(data_type: type) -> list[str]:
    return [field.stored_as.key for field in _get_stored_fields(data_type)]


def _encode_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encode_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode_value(item) for item in value]
    return to_stored_dict(value) if is_dataclass(value) else value


@cache
def _get_stored_fields(data_type: type) -> list[_StoredField]:
    hints, stored_fields = get_type_hints(data_type, include_extras=True), []
    for field in fields(data_type):
        hint, stored_as = hints[field.name], StoredAs(field.name)
        if get_origin(hint) is Annotated:
            hint, stored_as = get_args(hint)
        stored_fields.append(_StoredField(field.name, stored_as, _build_decoder(hint)))
    return stored_fields


def _build_decoder(hint: Any) -> _Decoder | None:
    """Return the function that rebuilds the dataclasses in a value of type `hint`, or None if it has none."""
    origin, arguments = get_origin(hint), [item for item in get_args(hint) if item is not NoneType]
    if isinstance(hint, type) and is_dataclass(hint):
        return partial(from_stored_dict, hint)
    if origin not in (Union, list, dict) or not (decode := _build_decoder(arguments[-1])):
        return None
    if origin is list:
        return lambda items: [decode(item) for item in items]
    if origin is dict:
        return lambda items: {key: decode(item) for key, item in items.items()}
    return decode
