"""How many cores this process may keep busy."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The least of the physical cores, the CPU affinity and the container's quota.

    llama.cpp's threads wait for each other at every layer, so one too many slows them all.
    """
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1, os.process_cpu_count() or 1]
    for group in _groups(membership):
        limits += _quota(cgroups / group / "cpu.max")
        limits += _quota(cgroups / "cpu" / group / "cpu.cfs_quota_us", cgroups / "cpu" / group / "cpu.cfs_period_us")
    return max(1, min(limits))


def _groups(membership: Path) -> set[Path]:
    """This process's CPU control groups and their ancestors, any of which may set a quota."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(name.lstrip("/"))
                groups |= {group, *group.parents}
    return groups


def _quota(*files: Path) -> list[int]:
    """The whole cores in a quota and its period. No limit is written as 'max' or -1."""
    try:
        quota, period = (int(word) for file in files for word in file.read_text().split())
    except OSError, ValueError:
        return []
    return [quota // period] if quota > 0 else []
