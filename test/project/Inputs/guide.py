"""Holds the manual to what the product does.

guide.py PAGE           runs the page's commands, and looks for the output that it shows
guide.py --shown PAGE   looks for that in the standard input
guide.py --links PAGE...
"""

import re
import subprocess
import sys
from pathlib import Path


def blocks(page, language):
    found = re.findall(r"^```(\S*)\n(.*?)^```$", page.read_text(), re.M | re.S)
    return [text for kind, text in found if kind == language]


def shapes(text):
    """Amounts vary from run to run, and with them the order of a list."""
    text = re.sub(r"(?<![:\d])\d[\d.,]*( ([KMG]iB|B|ms|s)\b)?|[▁-█]+", "#", text)
    return [frozenset(" ".join(line.split()).split(", ")) for line in text.splitlines() if line.strip()]


def check_shown(page, output):
    shown = [shape for text in blocks(page, "") for shape in shapes(text)]
    missing = [shape for shape in shown if not any(shape <= line for line in shapes(output))]
    assert shown and not missing, f"{page} shows {missing}, and the output was:\n{output}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(pages):
    reached = set()
    for page in pages:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = (page.parent / name).resolve() if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, name, anchor)
            reached.add(target)
    assert set(pages[1:]) <= reached, set(pages) - reached


if sys.argv[1] == "--links":
    check_links([Path(name).resolve() for name in sys.argv[2:]])
elif sys.argv[1] == "--shown":
    check_shown(Path(sys.argv[2]), sys.stdin.read())
else:
    commands = "trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n" + "".join(blocks(Path(sys.argv[1]), "sh"))
    run = subprocess.run(["bash", "-ec", commands], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                         text=True)
    assert run.returncode == 0, run.stdout
    check_shown(Path(sys.argv[1]), run.stdout)
