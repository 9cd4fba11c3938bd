"""A zip file that is hostile, oversized or damaged is refused, and leaves nothing behind."""

import json
import random
import shutil
import stat
import struct
import subprocess
import sys
import warnings
import zipfile
from types import SimpleNamespace

import pytest

from tests.support.folders import make_run
from tfa_monitor import Run, RunFolderError
from tfa_monitor.cli import main
from tfa_monitor.store.archive import checks

MARK = json.dumps({"format_version": 1, "began": 1.0})
# Where a field is in an entry of the zip file's central directory.
FLAGS, METHOD, SIZE = 8, 10, 24


@pytest.fixture
def pack(tmp_path, temporary_folder):
    """Packs a sound export by hand. `more` are entries to add, as names or infos with contents."""
    run = make_run(tmp_path / "run")
    files = {f"x/{path.name}": path.read_bytes() for path in run.iterdir() if path.is_file()}

    def write(*more, mark=MARK, **manifest):
        path = tmp_path / "x.zip"
        files["x/run.json"] = json.dumps(json.loads(files["x/run.json"]) | manifest)
        entries = [*files.items(), *([("x/export.json", mark)] if mark else []), *more]
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
            warnings.catch_warnings(action="ignore"),  # of a duplicate name
        ):
            for name, content in entries:
                archive.writestr(name, content)
        return path

    return write


@pytest.fixture
def refused(tmp_path, temporary_folder):
    def check(path, words):
        before = set(tmp_path.rglob("*"))
        with pytest.raises(RunFolderError, match=words):
            Run(path)
        assert set(tmp_path.rglob("*")) == before

    return check


def lie_in_last_entry(path, field, form, value):
    content = bytearray(path.read_bytes())
    struct.pack_into(form, content, content.rindex(b"PK\x01\x02") + field, value)
    path.write_bytes(content)
    return path


def test_a_sound_archive_opens_and_is_unpacked_once(pack, temporary_folder):
    path = pack()
    assert Run(path).episodes.episode_return.tolist() == [1, 2, 3]
    assert repr(Run(path)) == f"Run({str(path)!r})"
    assert len(list(temporary_folder.iterdir())) == 1
    assert Run(pack(agent="AnotherAgent")).manifest["agent"] == "AnotherAgent"


def test_the_unpacked_folder_goes_with_the_process_and_not_with_its_child(pack, temporary_folder):
    code = (
        "import os, sys; from tfa_monitor.store.opening import open_run\n"
        "folder = open_run(sys.argv[1]).folder\n"
        "if hasattr(os, 'fork'): os.wait() if os.fork() else sys.exit()\n"
        "assert (folder / 'run.json').is_file()"
    )
    code = f"import tempfile; tempfile.tempdir = {str(temporary_folder)!r}\n{code}"
    subprocess.run([sys.executable, "-c", code, pack()], check=True)
    assert list(temporary_folder.iterdir()) == []


@pytest.mark.parametrize(
    "name",
    [
        "x/../../../escaped.csv",
        "x/samples/../../../../escaped.csv",
        "x/workers/../steps.csv",
        "x/samples/..\\..\\escaped.csv",
        "x/report/../../escaped.html",
        "x//steps.csv",
        "steps.csv",
        "y/health.csv",
        "x/C:/steps.csv",
        "x/health.csv\n",
        "x/notable/train/1/replay.pickle",
        "x/notable/train/1/steps.arrow",
        "x/checkpoints/trackables-1.index",
    ],
)
def test_a_name_that_no_export_has(pack, refused, name):
    refused(pack((name, "a")), "is no part of an export")


def test_an_absolute_name(pack, refused, tmp_path):
    refused(pack((str(tmp_path / "escaped.csv"), "a")), "is no part of an export")


def test_a_link(pack, refused):
    link = zipfile.ZipInfo("x/health.csv")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused(pack((link, "../../../run/steps.csv")), "health.csv is a link")


def test_a_duplicate(pack, refused):
    refused(pack(("x/steps.csv", "a")), "holds steps.csv twice")


@pytest.mark.parametrize(
    ("field", "form", "value", "words"),
    [
        (FLAGS, "<H", 1, "is encrypted"),
        (METHOD, "<H", zipfile.ZIP_BZIP2, "another method"),
        (SIZE, "<I", 10, "is damaged.*CRC"),
        (SIZE, "<I", 2_000_000, "is damaged.*shorter than its header"),
        (SIZE, "<I", 4_000_000_000, "times its size, and the limit is 250"),
    ],
)
def test_a_header_that_is_hostile_or_lies(pack, refused, field, form, value, words):
    path = pack(("x/health.csv", bytes(1_000_000)))
    refused(lie_in_last_entry(path, field, form, value), words)


def test_a_json_file_too_large_to_read_whole(pack, refused):
    path = lie_in_last_entry(pack(("x/notable/index.json", "{}")), SIZE, "<I", 60_000_000)
    refused(path, "limit of 50,000,000 bytes")


def test_too_many_bytes_in_all():
    entries = [zipfile.ZipInfo(name) for name in ("x/export.json", "x/steps.csv")]
    entries[1].file_size = 51 * 10**9
    with pytest.raises(checks.Refused, match="the limit is 50,000,000,000"):
        checks.run_entries(entries, zip_bytes=20 * 10**9)


def test_too_many_entries():
    with pytest.raises(checks.Refused, match="50,001 entries, and the limit is 50,000"):
        checks.run_entries([zipfile.ZipInfo("x/export.json")] * 50_001, zip_bytes=10**7)


def test_a_list_of_entries_too_long_to_parse(pack, refused):
    entries = [zipfile.ZipInfo(f"x/samples/{index}.csv") for index in range(170)]
    for entry in entries:
        entry.comment = bytes(60_000)
    refused(pack(*((entry, "") for entry in entries)), "limit of 10,000,000 bytes")


def test_too_little_room(pack, refused, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    refused(pack(), "Set TMPDIR")


def columns(*shape):
    return [{"name": "a", "dtype": "float32", "shape": shape}]


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        ({"tables": {"../../../run/steps.csv": []}}, "which is no table"),
        ({"tables": {"steps.csv": columns(10**5, 10**5)}}, "limit of 2,000,000"),
        ({"specs": {"action": columns(10**12)}}, "limit of 2,000,000"),
        ({"specs": {"action": columns(10**12), "reward": columns(-(10**12))}}, "no possible shape"),
        ({"tables": {"steps.csv": [{"name": "a", "dtype": "object"}]}}, "no possible"),
        ({"format_version": 99}, "upgrade tfa_monitor"),
    ],
)
def test_a_hostile_manifest(pack, refused, manifest, words):
    refused(pack(**manifest), words)


@pytest.mark.parametrize(
    ("mark", "words"),
    [
        (None, "export did not write it"),
        ('{"format_version": 2}', "upgrade tfa_monitor"),
        ("[" * 100_000, "is damaged"),
        ("{}", "not as tfa_monitor wrote it"),
    ],
    ids=["none", "newer", "nested", "empty"],
)
def test_an_archive_that_is_not_ours(pack, refused, mark, words):
    refused(pack(mark=mark), words)


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_file_that_was_cut_short(pack, refused, share):
    path = pack()
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    refused(path, "is damaged, or is no zip file")


def test_any_changed_byte_gives_the_same_table_or_a_clear_error(pack, tmp_path):
    sound = pack().read_bytes()
    expected = (tmp_path / "run/episodes.csv").read_bytes()
    rng = random.Random(0)
    errors = 0
    for trial in range(100):
        content = bytearray(sound)
        content[rng.randrange(len(content))] ^= rng.randrange(1, 256)
        path = tmp_path / f"{trial}.zip"
        path.write_bytes(content)
        try:
            assert (Run(path).path / "episodes.csv").read_bytes() == expected
        except RunFolderError:
            errors += 1
    assert 50 < errors < 100


@pytest.mark.parametrize("command", ["status", "report", "compare"])
def test_a_command_refuses_in_one_line(pack, capsys, command):
    path = pack(("x/../a", ""))
    assert main([command, str(path)]) == 1
    assert capsys.readouterr().err == (
        f"tfa-monitor: {path} is refused: it holds 'x/../a', which is no part of an export\n"
    )
