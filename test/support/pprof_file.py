"""Reads a pprof profile, and holds it to the rules of Parca, Pyroscope and Grafana Alloy."""

import gzip
import http.client
from collections import Counter, defaultdict
from typing import Any, NamedTuple


def varints(data: bytes, at: int = 0, count: int = -1) -> tuple[list[int], int]:
    found: list[int] = []
    value = shift = 0
    while at < len(data) and len(found) != count:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            found.append(value - (value >> 63 << 64))
            value = shift = 0
    return found, at


def fields(data: bytes) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(data):
        (key, value), at = varints(data, at, 2)
        found[key >> 3].append(data[at:at + value] if key & 7 == 2 else value)
        at += value if key & 7 == 2 else 0
    return found


class Sample(NamedTuple):
    addresses: tuple[int, ...]
    names: list[str]  # Innermost first.
    values: list[int]


class Profile:
    def __init__(self, packed: bytes):
        data = gzip.decompress(packed)
        top = fields(data)
        self.size, self.date = len(data), sum(top[9])
        strings = [text.decode() for text in top[6]]
        self.comments = [strings[number] for number in varints(b"".join(top[13]))[0]]
        mappings, locations, functions = ([fields(entry) for entry in top[kind]] for kind in (3, 4, 5))

        # Parca's ValidatePprofProfile. An index out of range raises an error below.
        assert strings[0] == "" and top[11]
        for table in mappings, locations, functions:
            assert [sum(entry[1]) for entry in table] == list(range(1, len(table) + 1))
        for location in locations:
            assert location[2], "a location has no mapping"
            mapping = mappings[location[2][0] - 1]
            assert sum(mapping[2]) <= sum(location[3]) < sum(mapping[3])
        names = [[strings[sum(functions[fields(line)[1][0] - 1][2])] for line in location[4]]
                 for location in locations]
        addresses = [sum(location[3]) for location in locations]
        self.samples = []
        for sample in map(fields, top[2]):
            ids, values = varints(b"".join(sample[1]))[0], varints(b"".join(sample[2]))[0]
            assert ids and min(ids) > 0 and len(values) == len(top[1])
            self.samples.append(Sample(tuple(addresses[number - 1] for number in ids),
                                       [name for number in ids for name in names[number - 1]], values))

    def total(self, column: int, function: str = "") -> int:
        return sum(sample.values[column] for sample in self.samples
                   if not function or function in sample.names)


ALLOC_OBJECTS, ALLOC_SPACE, INUSE_OBJECTS, INUSE_SPACE = range(4)


class Scraper:
    """Subtracts scrapes as Alloy does: a stack is known by its addresses, and is never forgotten."""

    def __init__(self, port: int):
        self.port = port
        self.last: dict[tuple[int, ...], list[int]] = {}
        # The sum of all differences in bytes, by innermost function.
        self.allocated: Counter[str] = Counter()

    def fetch(self, query: str = "") -> Profile:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request("GET", "/debug/pprof/allocs" + query)
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        profile = Profile(reply.read())
        assert len(profile.samples) <= 16000 and profile.size <= 4 << 20  # Pyroscope's defaults.
        assert profile.date
        return profile

    def scrape(self) -> Profile:
        profile = self.fetch()
        sums: dict[tuple[int, ...], list[int]] = {}
        names: dict[tuple[int, ...], str] = {}
        for sample in profile.samples:
            so_far = sums.get(sample.addresses, [0, 0])
            sums[sample.addresses] = [a + b for a, b in zip(so_far, sample.values)]
            names.setdefault(sample.addresses, sample.names[0])
        for key, values in sums.items():
            before = self.last.get(key, [0, 0])
            assert all(now >= then for now, then in zip(values, before)), "a counter fell"
            self.allocated[names[key]] += values[ALLOC_SPACE] - before[ALLOC_SPACE]
        self.last.update(sums)
        assert sum(self.allocated.values()) == profile.total(ALLOC_SPACE), "the differences miscount"
        return profile
