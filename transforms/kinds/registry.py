"""Discovery of the built-in kinds by their names in the project file."""

import pkgutil
from functools import cache
from importlib import import_module

from featureproof.transforms import kinds
from featureproof.transforms.engine.kind import Kind

_NON_KIND_MODULES = {"registry"}


def list_kind_names() -> list[str]:
    """Return the names of the built-in kinds, which are the names of their modules."""
    return [
        module.name for module in pkgutil.iter_modules(kinds.__path__) if module.name not in _NON_KIND_MODULES
    ]


@cache
def get_kind_class(name: str) -> type[Kind]:
    """Return a built-in kind's class. Its module is imported on first use, to keep startup fast."""
    module = import_module(f"{kinds.__name__}.{name}")
    return next(
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Kind)
        and member.model_fields["kind"].default == name
    )


def load_all_kinds() -> dict[str, type[Kind]]:
    return {name: get_kind_class(name) for name in list_kind_names()}
