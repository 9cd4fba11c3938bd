"""Finds out what is being run. It never reads the environment's variables."""

import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from tfa_monitor.adapters.tensorflow_internals import eager_context
from tfa_monitor.store import launches, secrets
from tfa_monitor.store.files import as_json
from tfa_monitor.store.manifest import Start

MOST_BYTES = 1 << 20  # of the diff, and of the script
_GIT_SECONDS = 10
_DIFF = ("diff", "HEAD", "--no-color", "--no-ext-diff", "--no-textconv")
_NO_ENV_FILES = ("--", ":/", ":(top,glob,exclude)**/*.env", ":(top,glob,exclude)**/.env*")


def record(folder: Path, start: Start, given_config: Any) -> None:
    arguments, config = sys.orig_argv or sys.argv, as_json(given_config)
    shown = secrets.masked_arguments(arguments)
    known = [*secrets.hidden_values([arguments, config], [shown, secrets.masked(config)])]
    launch = launches.Launch(
        wall_time=start.wall_time,
        resumed_from=start.resumed_from,
        episodes=start.episodes,
        env_steps=start.env_steps,
        train_steps=start.train_steps,
        host=platform.node(),
        directory=_text(os.getcwd()),
        command=_text(shlex.join(shown)),
        seed=_seed(),
        config=start.config,
        packages=_packages(),
    )
    script, diff, source = _main_script(), None, None
    is_installed = script is None or {"site-packages", "dist-packages"} & set(script.parts)
    where = Path() if script is None or is_installed else script.parent
    if head := _git(where, "rev-parse", "HEAD", "--abbrev-ref", "HEAD"):
        launch.commit, launch.branch = _text(head).split()
        if (diff := _git(where, *_DIFF, *_NO_ENV_FILES)) is not None:
            diff, launch.has_uncommitted_changes = _masked_diff(diff, known), bool(diff)
            launch.diff_sha256 = _sha256(diff) if diff else None
    if script:
        with script.open("rb") as file:
            source = secrets.masked_text(_bounded(file.read(MOST_BYTES + 1)), known, is_python=True)
        launch.script, launch.script_sha256 = _text(str(script)), _sha256(source)
    launches.write(folder, launch, diff, source)


def _seed() -> int | None:
    seed = eager_context.global_seed()
    return None if seed is None else int(seed)


def _main_script() -> Path | None:
    """A notebook or a prompt has none."""
    name = getattr(sys.modules.get("__main__"), "__file__", None)
    return Path(name).resolve() if name and Path(name).is_file() else None


@cache
def _packages() -> dict[str, str]:
    """Of two copies, the first on the path is the one in use."""
    found = (each.metadata for each in reversed(list(metadata.distributions())))
    versions = {each["Name"]: each["Version"] for each in found if "Name" in each}
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def _git(folder: Path, *arguments: str) -> str | None:
    """None without git, outside a repository, or before its first commit."""
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryFile() as output, suppress(OSError, subprocess.SubprocessError):
        subprocess.run(command, stdout=output, check=True, timeout=_GIT_SECONDS, **quiet)
        output.seek(0)
        return _bounded(output.read(MOST_BYTES + 1))
    return None


def _bounded(content: bytes) -> str:
    if len(content) > MOST_BYTES:  # at a line's end, or half a secret would escape its mask
        note = f"[cut off by tfa_monitor at {MOST_BYTES:,} bytes]\n".encode()
        content = content[: content.rfind(b"\n", 0, MOST_BYTES - len(note)) + 1] + note
    return content.decode(errors="surrogateescape")


def _masked_diff(diff: str, known: list[str]) -> str:
    return "".join(
        secrets.masked_text(part, known, is_python=part.partition("\n")[0].endswith(".py"))
        for part in re.split(r"(?m)^(?=diff --git )", diff)
    )


def _text(text: str) -> str:
    """JSON cannot hold the bytes of a name that is not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
