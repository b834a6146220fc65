"""Listing, fingerprinting and safely writing files."""

import errno
import hashlib
import itertools
import json
import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from movos.errors import MovosError


def default_cache() -> Path:
    return Path(os.environ.get("MOVOS_CACHE") or platformdirs.user_cache_dir("movos"))


def natural_key(path: Path) -> tuple[list[int | str], str]:
    """Sorts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", path.stem.lower())
    return [int(part) if part.isdecimal() else part for part in parts], path.name


def _visible(folder: Path) -> list[Path]:
    # Archives made on macOS are full of `._frame.jpg` and `__MACOSX`.
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted((path for path in entries if not path.name.startswith((".", "__MACOSX"))), key=natural_key)


def suffixes(names: str) -> frozenset[str]:
    """From `"jpg png"` to `{".jpg", ".png"}`."""
    return frozenset(f".{name}" for name in names.split())


def list_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with one of `suffixes`, in natural order. A missing folder has none."""
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes]


def list_folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def fingerprint(*parts: object) -> str:
    """A short hash of plain values. A path counts by name, size and date, so a moved data set keeps its caches."""

    def identify(path: Path) -> tuple[str, int, int]:
        status = path.stat()
        return path.name, status.st_size, status.st_mtime_ns

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=identify).encode()).hexdigest()[:16]


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """A write that finds no room does not say where, and outputs and the cache often lie on different disks."""
    try:
        yield
    except OSError as error:
        if error.errno in {errno.ENOSPC, errno.EDQUOT, errno.EFBIG} and error.filename is None:
            error.filename = str(place)
        raise


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` on success, so an interrupted write never leaves half a file.

    Without `overwrite`, a file that is at `path` by then stays, and the error says where the new one is instead.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing_to(path):
            yield scratch
        if overwrite:
            scratch.replace(path)
        elif not _move_if_free(scratch, path):
            kept = move_beside(scratch, path, "new")
            raise MovosError(f"{path} appeared while movos was at work, and was left alone. The result is in {kept}.")
    finally:
        scratch.unlink(missing_ok=True)


def move_beside(file: Path, path: Path, label: str) -> Path:
    """Gives `file` the first free name of STEM.LABEL.SUFFIX, STEM.LABEL1.SUFFIX and so on."""
    names = (path.with_name(f"{path.stem}.{label}{number or ''}{path.suffix}") for number in itertools.count())
    return next(name for name in names if _move_if_free(file, name))


def _move_if_free(file: Path, path: Path) -> bool:
    try:
        # Only one process can create the name. A hard link would do it in one step, but memory cards have none.
        path.touch(exist_ok=False)
    except FileExistsError:
        if path.stat().st_size:  # An empty file, as from mktemp, only keeps the name for the result.
            return False
    file.replace(path)
    return True


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=1))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise MovosError(f"{path} is not whole JSON ({error}). Remove it, or run what made it again.") from error


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
