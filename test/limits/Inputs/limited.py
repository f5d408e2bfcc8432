"""Runs grower.c in a control group with a memory limit."""

import atexit
import os
import re
import signal
from pathlib import Path
from typing import Any

import services
from services import Service, report

MIB = 2**20
IN_CGROUP = ("bash", str(Path(services.__file__).with_name("in_cgroup.sh")))


class Limited(Service):
    def __init__(self, mib: int, *command: str, **options: Any) -> None:
        super().__init__(*IN_CGROUP, str(mib), *command, **options)
        # Even after a failure, the script must get to remove its group.
        atexit.register(lambda: (self.process.stdin.close(), self.process.wait(30)))

    def set_limit(self, mib: int) -> None:
        variables = dict(each.split("=", 1) for each in self.file("environ").split("\0") if each)
        Path(variables["CGROUP_LIMIT"]).write_text(str(mib * MIB))

    def dies_of(self, order: str) -> None:
        assert self.ask(order) == ""
        assert self.process.wait() == 128 + signal.SIGKILL


def run(folder: str, *flags: str) -> tuple[str, ...]:
    return ("memprof", "run", "-q", "-o", folder, *flags, "--", "./grower")


def kill_with_tool(service: Service) -> None:
    """As memory.oom.group does. The tool goes first, so that it writes nothing more."""
    os.kill(service.status("PPid"), signal.SIGKILL)
    service.process.wait()


def held(folder: str, function: str) -> int:
    sites = report(folder)["rankings"]["leaked"]
    return sum(site["leaked"] for site in sites if site["function"] == function)


def profiles(folder: str) -> list[Path]:
    return list(Path(folder).glob("memprof.profraw.*"))


def process_of(folder: str) -> dict[str, Any]:
    (found,) = [each for each in report(folder)["run"]["inputs"] if re.search("^./grower", each["command"])]
    return found
