"""Loading of custom kinds, written `module:Class`.

A stored model includes the module's source code, so later edits to the file do not affect it.
"""

import linecache
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from featureproof.transforms.core.digests import compute_digest
from featureproof.transforms.engine.kind import Kind

_SOURCE_BY_MODULE: dict[str, str] = {}


def load_custom_kind(reference: str, directory: Path | None, code: str | None = None) -> type[Kind]:
    """Return the class named by `reference` (`module:Class`), or raise `ValueError`.

    The module comes from `code` if given, else from a file in `directory`, else from an installed package.
    """
    name, _, class_name = reference.partition(":")
    file = (directory or Path()) / f"{name.replace('.', '/')}.py"
    if directory and str(directory) not in sys.path:
        sys.path.append(str(directory))  # last, so that a user's module cannot shadow an installed one
    try:
        if code is None and directory and file.is_file():
            code = file.read_text(encoding="utf-8")
        module = import_module(name) if code is None else _execute_module(code, file.name)
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"cannot load {name}: {type(error).__name__}: {error}. Put a working {file.name} beside this file"
        ) from None
    kind_class = getattr(module, class_name, None)
    if not (isinstance(kind_class, type) and issubclass(kind_class, Kind)):
        raise ValueError(f'{name} has no subclass of featureproof.Kind called "{class_name}". Define it')
    if kind_class.compute is Kind.compute:
        raise ValueError(f"{class_name} has no `compute(name, scope, state)`. Define it")
    return kind_class


def get_kind_source(kind: Kind) -> str | None:
    """Return the source code that `kind` was loaded from; `None` for a built-in or installed kind."""
    return _SOURCE_BY_MODULE.get(type(kind).__module__)


def _execute_module(code: str, file: str) -> ModuleType:
    """Execute `code` as a module, once per distinct source text. `file` names it in tracebacks."""
    name = f"custom_kind_{compute_digest(code)}"
    if name not in _SOURCE_BY_MODULE:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = f"<{file} {compute_digest(code)[:6]}>"
        linecache.cache[module.__file__] = (len(code), None, code.splitlines(True), module.__file__)
        exec(compile(code, module.__file__, "exec"), vars(module))
        _SOURCE_BY_MODULE[name] = code
    return sys.modules[name]
