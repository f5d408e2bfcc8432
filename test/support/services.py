"""Starts programs that take orders on standard input, and attaches to them."""

import atexit
import json
import re
import signal
import subprocess
import time
from pathlib import Path

PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def start(*command, **options):
    process = subprocess.Popen(command, **options)
    atexit.register(process.kill)
    return process


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


class Service:
    """It prints its process id when it is ready, and answers each line with a line."""

    def __init__(self, *command, **options):
        self.process = start(*command, **PIPES, **options)
        self.pid = int(self.process.stdout.readline())

    def ask(self, order):
        print(order, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def do(self, *orders):
        for order in orders:
            assert self.ask(order) == "done", order

    def end(self):
        self.process.stdin.close()
        assert self.process.wait() == 0

    def file(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text()

    def status(self, field):
        return int(re.search(rf"^{field}:\s*(\d+)", self.file("status"), re.M)[1])


class Attached:
    def __init__(self, pid, folder, *flags):
        self.folder = folder
        self.tool = start("memprof", "attach", str(pid), "-o", folder, *flags,
                          stderr=subprocess.PIPE, text=True)
        said = self.tool.stderr.readline()
        assert "attached to pid" in said, said

    def __enter__(self):
        return self

    def __exit__(self, failure, *unused):
        if not failure:
            self.tool.send_signal(signal.SIGINT)
            self.wait()

    def wait(self):
        self.said = self.tool.stderr.read()
        assert self.tool.wait() == 0, self.said


def memprof(*arguments, status=0, with_messages=True):
    result = subprocess.run(["memprof", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == status, result
    return result.stdout + result.stderr * with_messages


def report(path, *flags):
    return json.loads(memprof("report", path, "--json", "--top=0", *flags, with_messages=False))


def figures(path, *flags):
    """From each function that allocates to its allocations, bytes and live bytes."""
    found = {}
    for site in report(path, *flags)["rankings"]["allocations"]:
        so_far = found.get(site["function"], (0, 0, 0))
        found[site["function"]] = tuple(
            sum(pair) for pair in zip(so_far, (site["allocations"], site["bytes"], site["leaked"])))
    return found
