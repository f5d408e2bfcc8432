# flake8: noqa: F821 (lit supplies `config` and `lit_config`)
"""Each test runs in an empty folder of its own, under bash with pipefail.

%clang, %clangxx   clang with our flags; %{llvm} is its version
%cc, %cxx, %run    build and run with the runtime under test; preload/lit.local.cfg changes them
%root              runs a command as root
%sites             prints figures from raw profiles, by block size
%json              prints expressions over a JSON document
%status N COMMAND  succeeds if the command exits with N, or dies of signal N - 128
"""

import os
import platform
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
build = Path(lit_config.params["build"]).resolve()
llvm = lit_config.params.get("llvm", "22")
llvm_tools = f"/usr/lib/llvm-{llvm}/bin"

# What each release of Debian has: the mimalloc library, and the versions of clang before 19.
release = Path("/etc/debian_version").read_text().split(".")[0] if Path("/etc/debian_version").exists() else ""
mimalloc, older = {"11": ("", ""), "12": ("libmimalloc.so.2", "14 16")}.get(release, ("libmimalloc.so.3", "17 18"))

sys.path.insert(0, str(here / "support"))
sys.dont_write_bytecode = True
from bash_format import BashFormat  # noqa: E402

config.name = "memprof"
config.suffixes = [".c", ".cc", ".test"]
config.excludes = ["Inputs", "support"]
config.test_source_root = str(here)
config.test_exec_root = str(build / "test")
config.test_format = BashFormat()

config.environment.update(
    PATH=os.pathsep.join([str(build / "bin"), llvm_tools, os.environ["PATH"]]),
    XDG_CACHE_HOME=str(build / "test/cache"),
    HOME=str(build / "test"),
    PYTHONPATH=str(here / "support"),
    PYTHONDONTWRITEBYTECODE="1",
    MIMALLOC=mimalloc,
    LC_ALL="C.UTF-8")

config.substitutions += [
    ("%cc", "%clang %{system}"),
    ("%cxx", "%clangxx -fsized-deallocation %{system}"),
    ("%run", "env"),
    ("%root", "env" if os.geteuid() == 0 else "sudo -E env PATH=$PATH"),
    ("%clangxx", "clang++-%{llvm} $(memprof flags clang++-%{llvm})"),
    ("%clang", "clang-%{llvm} $(memprof flags clang-%{llvm})"),
    ("%preload", str(build / "lib/memprof/libmemprof.so")),
    ("%sites", f"%python {here}/support/sites.py"),
    ("%json", f"%python {here}/support/query.py"),
    ("%for-llvm", f"bash {here}/support/for_llvm.sh"),
    ("%status", f"bash {here}/support/status.sh"),
    ("%python", "/usr/bin/python3"),
    ("%workloads", str(here.parent / "tools/bench/workloads")),
    ("%inputs", str(here / "Inputs")),
    ("%source", str(here.parent)),
    ("%{seeds}", lit_config.params.get("stress_seeds", "5")),
    ("%build", str(build)),
    ("%{llvm}", llvm),
    ("%{protection}", {"x86_64": "-fcf-protection", "aarch64": "-mbranch-protection=standard"}[platform.machine()]),
    ("%{system}", "-pthread -Qunused-arguments -ldl -lrt"),
    ("%{older}", older),
    ("%{cpu}", platform.machine()),
]
