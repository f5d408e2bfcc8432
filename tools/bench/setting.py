"""The builds, tools and choice of workloads that every benchmark suite is given."""

from dataclasses import dataclass
from pathlib import Path

from building import Builder
from measuring import Bench


@dataclass
class Setting:
    bench: Bench
    builder: Builder
    builds: dict[str, Path]  # "ours", and perhaps "base" for another commit.
    only: list[str]

    def wants(self, workload: str) -> bool:
        return not self.only or workload in self.only

    def ours(self, program: str, variant: str = "ours") -> Path:
        return self.builder.ours(program, self.builds[variant] / "bin/memprof", variant)

    def library(self, variant: str = "ours") -> Path:
        return self.builds[variant] / "lib/memprof/libmemprof.so"

    def tool(self, variant: str = "ours") -> Path:
        return self.builds[variant] / "bin/memprof"
