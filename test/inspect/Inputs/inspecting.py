"""What the tests of `memprof inspect` share."""

import json
import subprocess
from pathlib import Path

from services import memprof


def json_of(*arguments):
    done = subprocess.run(["memprof", *map(str, arguments), "--json", "--top", "0"],
                          stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def inspect(subject, *flags, folder="out"):
    return json_of("inspect", subject, "-o", folder, *flags)


def dump(pid):
    subprocess.run(["gcore", "-o", "core", str(pid)], check=True, capture_output=True)
    return Path(f"core.{pid}")


def live_and_core(pid):
    """The reports on a process and on its core."""
    core = dump(pid)
    found = [inspect(pid), inspect(core, folder="of-core")]
    core.unlink()
    return found


def blocks_by_type(found):
    counts = {}
    for entry in found["rankings"]["leaked"]:
        if entry.get("type"):
            counts[entry["type"]] = counts.get(entry["type"], 0) + entry["leaked_blocks"]
    return counts


def is_near(found, expected):
    return abs(found - expected) <= 0.02 * expected


def refusal(*arguments):
    return memprof("inspect", *arguments, status=2)
