"""Who may read a file, so that its replacement is open to nobody new."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Access:
    mode: int
    owner: int
    group: int

    @classmethod
    def common_to(cls, paths: Iterable[Path]) -> Access | None:
        """What all of these files allow, or None if none of them exists."""
        found = []
        for path in paths:
            with suppress(FileNotFoundError):
                found.append(path.stat())
        if not found:
            return None
        first, mode = found[0], 0o777 | stat.S_ISGID
        for one in found:
            mode &= one.st_mode if one.st_gid == first.st_gid else _for_any_group(one.st_mode)
        return cls(mode, first.st_uid, first.st_gid)

    def give(self, path: Path) -> None:
        """Call this once the file is written: safetensors swaps in a file of its own, with another mode."""
        if hasattr(os, "chown"):
            with suppress(OSError):  # Only a member may give a file to a group.
                os.chown(path, -1, self.group)
        with suppress(OSError):  # Some file systems have no modes.
            path.chmod(self.mode if path.stat().st_gid == self.group else _for_any_group(self.mode))
        if hasattr(os, "chown"):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(path, self.owner, -1)


def create(path: Path, access: Access | None) -> None:
    """An empty file. One that will be given an access is private until then."""
    path.touch(0o600 if access else 0o666, exist_ok=False)


def _for_any_group(mode: int) -> int:
    """Under another group anybody may change class, so the group and the others get only what both had."""
    both = (mode >> 3) & mode & 0o7
    return (mode & 0o700) | (both << 3) | both
