"""run.json: what a run is."""

from pathlib import Path
from typing import Any

from tfa_monitor.errors import RunFolderError
from tfa_monitor.store import layout
from tfa_monitor.store.files import read_json

FORMAT_VERSION = 1


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / layout.MANIFEST
    if not path.is_file():
        raise RunFolderError(f"{folder} is not a run folder: it has no {layout.MANIFEST}")
    manifest = read_json(path)
    version = manifest.get("format_version")
    if not isinstance(version, int):
        raise RunFolderError(f"{path} has no format_version, so tfa_monitor did not write it")
    if version > FORMAT_VERSION:
        raise RunFolderError(
            f"{path} has format version {version}, and this tfa_monitor reads up to "
            f"{FORMAT_VERSION}: upgrade tfa_monitor"
        )
    return manifest
