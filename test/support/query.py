"""query.py EXPRESSION... < JSON: prints each expression, with the document's keys as names."""

import json
import sys

document = json.load(sys.stdin)


def site(function, metric="allocations"):
    """The one site of this function in a ranking."""
    (found,) = [entry for entry in document["rankings"][metric] if entry["function"] == function]
    return found


def mib(size):
    return round(size / 2**20)


for expression in sys.argv[1:]:
    print(eval(expression, {**document, "site": site, "mib": mib}))
