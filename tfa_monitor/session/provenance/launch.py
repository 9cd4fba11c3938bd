"""Writes launches/N/. It stores no environment variable, and no code unless it is asked to."""

import hashlib
import os
import platform
import re
import shlex
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from tfa_monitor.adapters.tensorflow_internals import eager_context
from tfa_monitor.json_values import as_json
from tfa_monitor.masking import secrets
from tfa_monitor.session.provenance.git import Repository
from tfa_monitor.store import launches
from tfa_monitor.store.manifest import Start

_INSTALLED = re.compile(r"(site|dist)-packages")

# Each seed that a resume has set in this process, and the script's seed that it was derived from.
_DERIVED_SEEDS: dict[int | None, int | None] = {}


def script_seed() -> int | None:
    """Returns the seed that the script gave TensorFlow. Call it before a resume moves it."""
    seed = _global_seed()
    return _DERIVED_SEEDS.get(seed, seed)


def _global_seed() -> int | None:
    seed = eager_context.global_seed()
    return None if seed is None else int(seed)


def record(
    folder: Path, start: Start, config: object, *, seed: int | None, save_code: bool
) -> None:
    """Describes this launch of the script in a new folder under launches/.

    config: the script's, unmasked, so that its secrets can be masked in the command line too.
    seed: what `script_seed` returned.
    save_code: whether the script and git's diff are copied.
    """
    _DERIVED_SEEDS[_global_seed()] = seed
    launch = launches.Launch(
        wall_time=start.wall_time,
        resumed_from=start.resumed_from,
        episodes=start.episodes,
        env_steps=start.env_steps,
        train_steps=start.train_steps,
        host=platform.node(),
        directory=_as_utf8(os.getcwd()),
        command=_command(config, save_code),
        seed=seed,
        uncommitted_files={},
        config=start.config,
        packages=_packages(),
    )
    source = None
    diff = None
    code_folder = Path()
    if script := _main_script():
        launch.script = _as_utf8(str(script))
        launch.script_sha256 = _sha256(script.read_bytes())
        source = script.read_bytes() if save_code else None
        if not _INSTALLED.search(str(script)):
            code_folder = script.parent
    try:
        if repository := Repository.containing(code_folder):
            _describe_code(repository, launch)
            diff = repository.diff(binary=True) if save_code else None
    finally:  # what is known is stored even if git fails
        launches.write(folder, launch, diff, source)


def _command(config: object, save_code: bool) -> str:
    words = secrets.command_line()
    if sys.argv[:1] == ["-c"] and "-c" in words[:-1] and not save_code:
        words[words.index("-c") + 1] = secrets.MASK  # it is the script itself
    return _as_utf8(shlex.join(secrets.masked(words, beside=as_json(config))))


def _describe_code(repository: Repository, launch: launches.Launch) -> None:
    launch.commit = repository.commit
    launch.branch = _as_utf8(repository.branch)
    launch.uncommitted_files = {
        _as_utf8(path.relative_to(repository.root).as_posix()): _sha256(path.read_bytes())
        for path in repository.uncommitted(_imported_files())
    }
    diff = repository.diff()
    launch.diff_sha256 = _sha256(diff) if diff else None
    launch.has_uncommitted_changes = bool(diff or launch.uncommitted_files)


def _main_script() -> Path | None:
    """Returns the script's path. A notebook or a prompt has none."""
    name = getattr(sys.modules.get("__main__"), "__file__", None)
    return Path(name).resolve() if name and Path(name).is_file() else None


def _imported_files() -> list[Path]:
    """Lists the script and the modules imported so far, without Python's own and installed ones."""
    # Not isinstance, which cffi's libraries pass without being modules.
    modules = [each for each in sys.modules.copy().values() if issubclass(type(each), ModuleType)]
    # Not getattr, which would make a lazy module load.
    names = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
    of_python = (sysconfig.get_path("stdlib"), sysconfig.get_path("scripts"))
    files = {
        Path(name).resolve()
        for name in names
        if isinstance(name, str) and not _INSTALLED.search(name) and not name.startswith(of_python)
    }
    return sorted(path for path in files if path.is_file())


@cache
def _packages() -> dict[str, str]:
    """Returns the version of Python and of each installed package."""
    # Reversed, since of two copies the first on the path is the one in use.
    found = (each.metadata for each in reversed(list(metadata.distributions())))
    versions = {each["Name"]: each["Version"] for each in found if "Name" in each}
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def _as_utf8(text: str) -> str:
    """Escapes the bytes of a name that is not UTF-8, which JSON cannot hold."""
    return text.encode(errors="backslashreplace").decode()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
