"""The Python environment of a registered model: pinned dependencies and a wheel of this package.

featureproof is on no package index, so a requirement by name would fail or install an unrelated package.
"""

import hashlib
import io
import json
import platform
from base64 import urlsafe_b64encode
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution, version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from packaging.requirements import Requirement

_EXTRAS_UNUSED_IN_SCORING = {"bench", "dask", "dev"}
_EXCLUDED_DIRECTORIES = {"__pycache__", "examples"}
_WHEEL_HEADERS = "Wheel-Version: 1.0\nGenerator: featureproof\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def write_environment(model_directory: Path) -> None:
    """Write the wheel, `requirements.txt`, `python_env.yaml` and `conda.yaml` into `model_directory`."""
    wheel_name, wheel = _build_wheel()
    (model_directory / "wheels").mkdir()
    (model_directory / "wheels" / wheel_name).write_bytes(wheel)
    python, requirements = platform.python_version(), [f"wheels/{wheel_name}", *_pin_dependencies()]
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    (model_directory / "requirements.txt").write_text("\n".join(requirements))
    (model_directory / "conda.yaml").write_text(json.dumps(conda))
    (model_directory / "python_env.yaml").write_text(json.dumps(virtualenv))


@cache
def _pin_dependencies() -> list[str]:
    """Return the direct dependencies at their installed versions, including those of installed extras."""
    package = distribution("featureproof")
    extras = {"", *package.metadata.get_all("Provides-Extra", [])} - _EXTRAS_UNUSED_IN_SCORING
    pins = []
    for requirement in map(Requirement, package.requires or []):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in extras):
            suffix = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            try:
                pins.append(f"{requirement.name}{suffix}=={version(requirement.name)}")
            except PackageNotFoundError:
                continue
    return list(dict.fromkeys(pins))


@cache
def _build_wheel() -> tuple[str, bytes]:
    """Return the file name and content of a wheel of the running package, without its example data.

    The build tag is a digest of the files, because MLflow reuses an environment with equal requirements.
    """
    package, root = distribution("featureproof"), Path(__file__).parents[1]
    files = {}
    for directory, subdirectories, names in root.walk(follow_symlinks=True):
        subdirectories[:] = sorted(set(subdirectories) - _EXCLUDED_DIRECTORIES)
        for path in sorted(directory / name for name in names):
            files[path.relative_to(root.parent).as_posix()] = path.read_bytes()
    build_tag = "0" + hashlib.sha256(b"".join(files.values())).hexdigest()[:12]
    dist_info = f"featureproof-{package.version}.dist-info"
    files[f"{dist_info}/METADATA"] = (package.read_text("METADATA") or "").encode()
    files[f"{dist_info}/WHEEL"] = f"{_WHEEL_HEADERS}Build: {build_tag}\n".encode()
    records = [_format_record(name, content) for name, content in files.items()]
    files[f"{dist_info}/RECORD"] = "\n".join([*records, f"{dist_info}/RECORD,,"]).encode()
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(ZipInfo(name), content, ZIP_DEFLATED)
    return f"featureproof-{package.version}-{build_tag}-py3-none-any.whl", buffer.getvalue()


def _format_record(name: str, content: bytes) -> str:
    checksum = urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={checksum},{len(content)}"
