"""Facts about this machine."""

import ctypes
import itertools
import mmap
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from dopamine_like.errors import UserError

_OWN_CGROUPS = Path("/proc/self/cgroup")
_MEMORY_LIMITS = {  # For versions 2 and 1 of control groups.
    Path("/sys/fs/cgroup"): "memory.max",
    Path("/sys/fs/cgroup/memory"): "memory.limit_in_bytes",
}


class Accelerator(NamedTuple):
    name: str
    memory_bytes: int
    has_bfloat16: bool


def cores() -> int:
    """Counts the cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cpu_has_bfloat16() -> bool:
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and not {"avx512_bf16", "amx_bf16"}.isdisjoint(
        cpuinfo.read_text().split()
    )


def available_memory() -> int:
    """Returns the bytes that this process can still take, within a container's or job's limit."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    groups = {Path(), *own, *(parent for group in own for parent in group.parents)}
    files = [root / group / name for root, name in _MEMORY_LIMITS.items() for group in groups]
    limits = [file.read_text().strip() for file in files if file.exists()]
    in_container = [int(limit) - resident_memory() for limit in limits if limit != "max"]
    return min([psutil.virtual_memory().available, *in_container])


def check_room(needed: int, what: str, mend: str, on: Accelerator | None = None) -> None:
    """Refuses something that would not fit in memory. Call this before allocating it."""
    free, place = (on.memory_bytes, f" on {on.name}") if on else (available_memory(), "")
    if needed > free:
        raise UserError(
            f"{what} needs {needed / 1e9:.2f} GB{place}, and {free / 1e9:.2f} GB is free. {mend}"
        )


def clear(address: int, size: int) -> None:
    """Sets bytes to zero on all cores, in huge pages where the system has them."""
    if sys.platform == "linux":
        page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
        ctypes.CDLL(None).madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    parts = cores()
    edges = [address + size * part // parts for part in range(parts + 1)]
    with ThreadPoolExecutor(parts) as threads:
        for start, stop in itertools.pairwise(edges):
            threads.submit(ctypes.memset, start, 0, stop - start)


def resident_memory() -> int:
    return psutil.Process().memory_info().rss
