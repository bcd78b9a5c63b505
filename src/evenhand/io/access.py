"""Who may read a file, so that neither its replacement nor what is made from it is open to anybody new."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.data.audience import PRIVATE, PUBLIC, Audience

_noted: ContextVar[Audience | None] = ContextVar("noted", default=None)  # None outside `noting_sources`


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

    def limited_to(self, audience: Audience) -> Access:
        may_group_read = not self.mode & stat.S_IRGRP or self.group == audience.group
        if audience.everybody or (may_group_read and not self.mode & stat.S_IROTH):
            return self
        if audience.group is None:
            return replace(self, mode=self.mode & 0o700)
        mode = self.mode if self.group == audience.group else _for_any_group(self.mode)
        return replace(self, mode=mode & 0o740, group=audience.group)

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


def create(path: Path, like: Access | None, audience: Audience) -> Access:
    """An empty file, and the access to give it once it is written. Until then it is private.

    That access is `like`, or else what the umask allows, and for nobody outside the audience.
    """
    if like is None:
        # A trial file shows what the umask and the folder allow. Asking for the umask would change it for a moment.
        path.touch(0o600 if audience == PRIVATE else 0o666, exist_ok=False)
        trial = path.stat()
        path.unlink()
        like = Access(trial.st_mode & 0o777, trial.st_uid, trial.st_gid)
    path.touch(0o600, exist_ok=False)
    return like.limited_to(audience)


def audience_of(paths: Iterable[Path]) -> Audience:
    """Who may read all of these files and folders. Those that do not exist are passed over."""
    audience = PUBLIC
    for path in paths:
        with suppress(FileNotFoundError):
            found = path.stat()
            if not found.st_mode & stat.S_IRGRP:
                return PRIVATE
            if not found.st_mode & stat.S_IROTH:
                audience &= Audience(group=found.st_gid)
    return audience


@contextmanager
def noting_sources() -> Iterator[None]:
    """In this block, `noted_audience` is who may read all that was read, and it limits every new file.

    A block inside another is part of it. It also serves as a decorator.
    """
    if _noted.get() is not None:
        yield
        return
    token = _noted.set(PUBLIC)
    try:
        yield
    finally:
        _noted.reset(token)


def note_source(audience: Audience) -> None:
    if (noted := _noted.get()) is not None:
        _noted.set(noted & audience)


def noted_audience() -> Audience:
    return _noted.get() or PUBLIC


def _for_any_group(mode: int) -> int:
    """Under another group anybody may change class, so the group and the others get only what both had."""
    both = (mode >> 3) & mode & 0o7
    return (mode & 0o700) | (both << 3) | both
