# flake8: noqa: F821 (lit supplies `config` and `lit_config`)
"""Each test runs in an empty folder of its own, under bash with pipefail.

%clang, %clangxx   clang 22 with our flags
%cc, %cxx, %run    build and run with the runtime under test; preload/lit.local.cfg changes them
%root              runs a command as root
%sites             prints figures from raw profiles, by block size
%json              prints expressions over a JSON document
%status N COMMAND  succeeds if the command exits with N, or dies of signal N - 128
"""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
build = Path(lit_config.params["build"]).resolve()

config.name = "memprof"
config.suffixes = [".c", ".cc", ".test"]
config.excludes = ["Inputs", "support"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "test")
config.test_format = lit.formats.ShTest(
    execute_external=True, preamble_commands=["rm -rf %t && mkdir -p %t && cd %t && ulimit -c 0"])

config.environment.update(
    PATH=os.pathsep.join([str(build / "bin"), os.environ["PATH"], "/usr/lib/llvm-22/bin"]),
    XDG_CACHE_HOME=str(build / "test/cache"),
    HOME=str(build / "test"),
    PYTHONPATH=str(here / "support"),
    PYTHONDONTWRITEBYTECODE="1",
    LC_ALL="C.UTF-8")

config.substitutions += [
    ("%cc", "%clang -pthread"),
    ("%cxx", "%clangxx -pthread"),
    ("%run", "env"),
    ("%root", "env" if os.geteuid() == 0 else "sudo -E env PATH=$PATH"),
    ("%clangxx", "clang++-22 $(memprof flags clang++-22)"),
    ("%clang", "clang-22 $(memprof flags clang-22)"),
    ("%preload", str(build / "lib/memprof/libmemprof.so")),
    ("%sites", f"%python {here}/support/sites.py"),
    ("%json", f"%python {here}/support/query.py"),
    ("%status", f"bash {here}/support/status.sh"),
    ("%python", "/usr/bin/python3"),
    ("%workloads", str(here.parent / "tools/bench/workloads")),
    ("%inputs", str(here / "Inputs")),
    ("%source", str(here.parent)),
    ("%{seeds}", lit_config.params.get("stress_seeds", "5")),
    ("%build", str(build)),
    ("FileCheck", "/usr/lib/llvm-22/bin/FileCheck"),
]
