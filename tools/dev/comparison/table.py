"""Compares the outcomes of a suite, and prints each row when it is ready."""

from collections import Counter

from .trial import Outcome

LEAST_PASSED = 0.9  # Of the plain checks that were not skipped.
SHOWN_DIFFERENCES = 10
ROW = "{:9}{:10}{:10}{:>7}{:>7} |{:>7}{:>9} |{:>7}{:>9} |{:>7}{:>9}{:>9}{:>8}{:>7} |{:>16}  {}"


def differences(plain: Outcome, other: Outcome) -> list[str]:
    pairs = {name: (plain.results.get(name, "absent"), other.results.get(name, "absent"))
             for name in plain.results | other.results}
    return [f"{name}: {before!r} became {after!r}"
            for name, (before, after) in pairs.items() if before != after]


def count_passed(outcome: Outcome) -> int:
    return sum(value.startswith("ok") for value in outcome.results.values())


def missing_evidence(plain: Outcome, run: Outcome, idle: Outcome, attach: Outcome) -> list[str]:
    """Equal results show nothing unless the suite works, and the profiler was really there."""
    tried = sum(value != "skipped" for value in plain.results.values())
    needs = {"plain: too few checks passed": count_passed(plain) >= max(2, LEAST_PASSED * tried),
             "run: no profile was written": run.profiles > 0,
             "idle: no profile was written": idle.profiles > 0,
             "attach: no attach succeeded": attach.attaches > 0,
             "attach: no profile was written": attach.profiles > 0}
    return [lack for lack, is_met in needs.items() if not is_met]


class Table:
    def __init__(self) -> None:
        self.rows = self.failed_rows = 0
        self.failures: list[str] = []
        self.remarks: Counter[str] = Counter()
        print(f"{'':29}{'plain':>14} |{'run':>16} |{'idle':>16} |{'attach':>40} |")
        print(ROW.format("system", "allocator", "suite", "checks", "passed", "differ", "profiles", "differ",
                         "profiles", "differ", "profiles", "attached", "refused", "missed", "seconds",
                         "").rstrip(), flush=True)

    def add_row(self, labels: tuple[str, str, str], plain: Outcome, run: Outcome, idle: Outcome,
                attach: Outcome) -> None:
        outcomes = {"plain": plain, "run": run, "idle": idle, "attach": attach}
        changed = {way: differences(plain, outcome) for way, outcome in outcomes.items()}
        failures = [f"{way}: {fault}" for way, outcome in outcomes.items() for fault in outcome.faults]
        failures += [f"{way}: {line}" for way, lines in changed.items() for line in lines[:SHOWN_DIFFERENCES]]
        failures += missing_evidence(plain, run, idle, attach)
        self.rows += 1
        self.failed_rows += bool(failures)
        self.failures += [f"{' '.join(labels)}, {failure}" for failure in failures]
        self.remarks.update(f"refused: {reason}" for reason in idle.refusals + attach.refusals)
        self.remarks.update(f"attached, and then: {reason}" for reason in attach.complaints)
        print(ROW.format(*labels, len(plain.results), count_passed(plain), len(changed["run"]), run.profiles,
                         len(changed["idle"]), idle.profiles,
                         len(changed["attach"]), attach.profiles, attach.attaches, len(attach.refusals),
                         attach.missed, "/".join(f"{each.seconds:.0f}" for each in outcomes.values()),
                         "FAILED" if failures else "same"), flush=True)

    def finish(self) -> bool:
        print()
        for remark, count in self.remarks.most_common():
            print(f"{count} times {remark}")
        for failure in self.failures:
            print(failure)
        print(f"{self.rows - self.failed_rows} rows show no difference, and {self.failed_rows} failed.")
        return self.rows > 0 and not self.failed_rows
