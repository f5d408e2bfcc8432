"""Builds the workloads against each runtime."""

import subprocess
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent / "workloads"
DUKTAPE = Path("/usr/share/duktape")

# With frame pointers, so that LLVM's runtime is at its best.
FLAGS = ["-O2", "-gmlt", "-fdebug-info-for-profiling", "-fno-omit-frame-pointer",
         "-mno-omit-leaf-frame-pointer", "-pthread", f"-I{DUKTAPE}"]


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Builder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def compile(self, source: Path, kind: str, flags: list[str]) -> Path:
        result = self.folder / f"{source.stem}.{kind}.o"
        if not result.exists() or result.stat().st_mtime < source.stat().st_mtime:
            output_of("clang-22", *flags, "-c", source, "-o", result)
        return result

    def link(self, program: str, variant: str, kind: str, flags: list[str],
             link_flags: list[str], version: int = 22) -> Path:
        source = next(WORKLOADS.glob(f"{program}.c*"))
        sources = [source, DUKTAPE / "duktape.c"] if program.startswith("duktape") else [source]
        objects = [self.compile(path, kind, flags) for path in sources]
        driver = f"clang++-{version}" if source.suffix == ".cc" else f"clang-{version}"
        result = self.folder / f"{program}.{variant}"
        output_of(driver, *objects, *link_flags, "-pthread", "-lm", "-o", result)
        return result

    def as_shipped(self, program: str) -> Path:
        """Without frame pointers, as distributions build."""
        return self.link(program, "shipped", "shipped", ["-O2", "-g", f"-I{DUKTAPE}"], [])

    def for_valgrind(self, program: str) -> Path:
        return self.link(program, "valgrind", "valgrind", ["-O2", "-gdwarf-4", f"-I{DUKTAPE}"], [])

    def plain(self, program: str) -> Path:
        return self.link(program, "plain", "plain", FLAGS, [])

    def with_leak_sanitizer(self, program: str) -> Path:
        return self.link(program, "lsan", "plain", FLAGS, ["-fsanitize=leak"])

    def instrumented(self, program: str, variant: str, link_flags: list[str],
                     version: int = 22) -> Path:
        """Links the instrumented object files, which are the same for every runtime."""
        return self.link(program, variant, "instrumented", [*FLAGS, "-fmemory-profile"],
                         link_flags, version)

    def floor(self, program: str) -> Path:
        runtime = self.compile(WORKLOADS / "floor.c", "plain", FLAGS)
        return self.instrumented(program, "floor", [str(runtime)])

    def llvm(self, program: str, version: int) -> Path:
        return self.instrumented(program, f"llvm{version}", ["-fmemory-profile"], version)

    def ours(self, program: str, tool: Path, variant: str) -> Path:
        return self.instrumented(program, variant, output_of(tool, "flags", "clang-22").split())
