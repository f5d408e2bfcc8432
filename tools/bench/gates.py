"""The suite that compares `memprof run --lost 0` with LeakSanitizer, on real googletest suites.

The tests come from Debian's source packages, unchanged, and are linked with Debian's builds of the libraries.
Both tools run the same object files. The time of `memprof run` includes the tool's own.
"""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from building import output_of
from measuring import Command, Results, print_costs, ratios
from setting import Setting


@dataclass
class Project:
    tests: list[str]  # Each is built into a program of its own.
    helpers: list[str]  # Sources that every test is linked with.
    flags: list[str]
    libraries: list[str]  # Patterns for the names of archives.


PROJECTS = {
    "leveldb": Project(
        ["db/log_test.cc", "db/recovery_test.cc", "db/corruption_test.cc", "table/table_test.cc",
         "util/cache_test.cc"],
        ["util/testutil.cc"], ["-DLEVELDB_PLATFORM_POSIX", "-DLEVELDB_HAS_PORT_CONFIG_H=0"],
        ["libleveldb.a", "libsnappy.a"]),
    # Each of these has death tests.
    "abseil": Project(
        ["absl/flags/parse_test.cc", "absl/strings/str_cat_test.cc", "absl/strings/substitute_test.cc",
         "absl/debugging/failure_signal_handler_test.cc", "absl/synchronization/blocking_counter_test.cc"],
        [], [], ["libabsl_*.a"])}


def source_of(package: str, folder: Path) -> Path:
    """Unpacks a source package, from the system's archive. The system's lists stay as they are."""
    if not any(folder.glob(f"{package}-*/debian")):
        (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
        archives = output_of("apt-get", "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) main",
                             "Label: Debian", "Identifier: Packages")
        (folder / "sources.list").write_text("\n".join(sorted(set(archives.splitlines()))) + "\n")
        apt = ["apt-get", "-qq", f"-oDir::Etc::sourcelist={folder}/sources.list", "-oDir::Etc::sourceparts=-",
               f"-oDir::State::lists={folder}/lists", f"-oDir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "source", package], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob(f"{package}-*/debian")).parent


def build_test(package: str, test: str, folder: Path) -> tuple[Path, Path]:
    """Returns the test's program as it is, and linked with LeakSanitizer."""
    project, source = PROJECTS[package], source_of(package, folder)
    objects = [folder / f"{Path(name).stem}.o" for name in (test, *project.helpers)]
    for name, result in zip((test, *project.helpers), objects):
        if not result.exists():
            output_of("clang++-22", "-g", "-w", *project.flags, f"-I{source}", f"-I{source}/include", "-c",
                      source / name, "-o", result)
    installed = Path(output_of("clang++-22", "-print-file-name=libgtest.a")).parent
    archives = [path for pattern in project.libraries for path in sorted(installed.glob(pattern))]
    plain, sanitized = objects[0].with_suffix(""), objects[0].with_suffix(".lsan")
    for result, flag in ((plain, "-fno-sanitize=all"), (sanitized, "-fsanitize=leak")):
        if not result.exists():
            output_of("clang++-22", "-fuse-ld=lld", flag, *objects, *archives,
                      "-lgtest_main", "-lgmock", "-lgtest", "-pthread", "-o", result)
    return plain, sanitized


def gates(setting: Setting) -> Results:
    """A variant that reports a leak ends the benchmark, so the figures are those of equal verdicts."""
    results: Results = {}
    for package in filter(setting.wants, PROJECTS):
        for test in PROJECTS[package].tests:
            plain, sanitized = build_test(package, test, setting.builder.folder / f"{package}-tests")
            results[f"{package} {plain.name}"] = setting.bench.compare({
                "plain": Command([plain]),
                "LeakSanitizer": Command([sanitized]),
                **{variant: Command([setting.tool(variant), "run", "--lost", "0", "--", plain])
                   for variant in setting.builds}}, same_output=False)
    if results:
        print_costs("A leak gate on googletest suites", results,
                    {"time / LeakSanitizer": ratios(results, "ours", "LeakSanitizer")})
    return results
