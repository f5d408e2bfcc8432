"""The types that the planted programs must get."""

from inspecting import blocks_by_type, inspect
from services import Service

CONTAINERS = {
    "Shop": 1, "Order": 1000, "Order *[]": 1, "Line": 2000, "Line *[]": 1000, "char[]": 1000,
    "Customer": 7, "Customer *[]": 1, "Point[]": 12, "std::vector<Point>[]": 1,
    "list node of Listed": 13, "list node of Forward": 14, "list node of OfWorker": 19,
    "tree node of std::pair<const int, Mapped>": 15, "tree node of short": 15,
    "tree node of std::pair<const int, std::unique_ptr<OnStack>>": 20, "OnStack": 20,
    "hash node of std::pair<const std::string, Hashed>": 16, "hash node of long": 15,
    "hash buckets": 2, "Job *[]": 1, "Queued": 40, "Unique": 11, "shared Counted": 17,
    "std::shared_ptr<Counted>[]": 1, "Apart": 1, "Maybe[]": 1, "Chosen": 1, "Tupled": 1, "Many[]": 1,
    "Named *[]": 1, "Circle": 18, "Held": 18, "Popped *[]": 1, "Closing[]": 1, "Static": 1,
    "OfThread[]": 2, "InRegister": 1}

STRUCTS = {
    "point[]": 1, "point": 3, "int[]": 1, "entry *[]": 1, "entry": 50, "char[]": 53, "message": 21,
    "bag": 1, "leaf": 22, "padded": 23, "located": 3, "spoken": 3, "task": 24, "wrong_tail *[]": 1}


def expect(found, expected, ignored=()):
    """`ignored` has the starts of names that differ between the libraries."""
    types = {name: count for name, count in blocks_by_type(found).items() if not name.startswith(ignored)}
    assert types == expected, set(types.items()) ^ set(expected.items())


def expect_containers(found):
    expect(found, CONTAINERS, ("Job[]", "std::_Sp_counted_ptr<", "std::__shared_ptr_pointer<"))


def recorded(program):
    service = Service("memprof", "run", "-q", "-o", "run", "--", program)
    found = inspect(service.pid, "--group", "type", folder="recorded")
    service.end()
    return found


def fields_to(found, wanted):
    """The root and the fields on the retention path of a type, as far as its own step."""
    (entry,) = [each for each in found["rankings"]["retained"] if each["type"] == wanted]
    last = [step["type"] for step in entry["path"]].index(wanted)
    return [entry["root"]["name"], *(step["field"] for step in entry["path"][:last + 1])]
