"""Checking that processes have ended."""

import psutil

from rigs.processes import until


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return until(lambda: all(map(is_gone, processes)), 10)
