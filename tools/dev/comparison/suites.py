"""The suites: a bash script for each, and how to read its results.

A script runs as an unprivileged user in an empty folder, without a network. It prints lines of the
form "RESULT name: value". A value must be the same on every correct run, and begins with "ok" if the
check has passed.
"""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

# A pattern for each allocator's library file.
ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
              "mimalloc": "libmimalloc.so.[0-9]"}

PRELUDE = r"""
set -o pipefail
# check NAME COMMAND: the result is the command's status and what it prints.
check() {
  local said
  said=$(eval "$2") && said="ok $said" || said="status $? $said"
  echo "RESULT $1: ${said//$'\n'/; }"
}
"""


@dataclass
class Suite:
    script: str
    settings: dict[str, dict[str, str]]  # The script's variables, by size.
    setup: str = ""  # It runs first, and is never profiled.


# These test modules use no network, and assert no upper limit on time.
FEW_MODULES = "test_list test_dict test_struct test_fileio test_memoryio test_mmap test_thread test_popen"
MORE_MODULES = f"""{FEW_MODULES} test_array test_csv test_deque test_pyexpat test_re test_threading_local
                   test_zlib"""
ALL_MODULES = f"""{MORE_MODULES} test_bytes test_bz2 test_codecs test_ctypes test_decimal test_fork1 test_gc
                  test_gzip test_itertools test_json test_lzma test_pickle test_queue test_select test_set
                  test_tarfile test_tempfile test_wait4 test_weakref"""

# No module grows a large block in small steps, so one check of our own does.
PYTHON = Suite(
    script="""
    cat > grow.py <<END
def grow():
    text = ""
    for count in range(500_000):
        text += "x"
    return text
print(grow())
END
    check "growing a string" 'python3 grow.py | sha256sum'
    export PYTHONMALLOC=malloc PYTHONHASHSEED=1
    for module in $modules; do
      check $module 'python3 -m test --junit-xml $PWD/$module.xml $module >&2'
    done""",
    settings={"quick": {"modules": FEW_MODULES}, "normal": {"modules": MORE_MODULES},
              "long": {"modules": ALL_MODULES}})

# mmap and mremap are left out: they map over addresses that they have given up, which destroys whatever
# another thread or a profiler has mapped there since.
FEW_STRESSORS = "malloc pthread fork pipe futex tsearch"
ALL_STRESSORS = f"{FEW_STRESSORS} vm hdd poll qsort str sigsegv context longjmp eventfd fifo sem sendfile"

STRESS_NG = Suite(
    script=r"""
    declare -A limits=([malloc]="--malloc-bytes 64K --malloc-max 2048 --malloc-pthreads 2"
                       [pthread]="--pthread-max 16" [fork]="--fork-ops $((100 * seconds))"
                       [vm]="--vm-bytes 16M" [hdd]="--hdd-bytes 8M")
    # stress-ng starts some workers again when they crash, and then says so only in its verbose log.
    stress() {
      stress-ng --$1 1 ${limits[$1]} --verify --verbose --timeout $seconds --temp-path . > $1.log 2>&1
      local status=$?
      ! grep -E 'stress-ng: (fail|error):|(died|killed|terminated).*SIG(SEGV|BUS|ILL|ABRT|TRAP)' $1.log &&
        return $status
    }
    set -- $stressors
    while (($#)); do
      for name in "${@:1:3}"; do check $name "stress $name" & done
      wait
      shift 3 || break
    done""",
    settings={"quick": {"stressors": FEW_STRESSORS, "seconds": "1"},
              "normal": {"stressors": ALL_STRESSORS, "seconds": "2"},
              "long": {"stressors": ALL_STRESSORS, "seconds": "10"}})

POSTGRES = """
    PATH=$(printf '%s\\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
    export PGHOST=$PWD PGDATA=$PWD/data PGDATABASE=postgres
"""

# With a fixed seed, each client makes the same changes, and the order of additions does not matter.
PGBENCH = Suite(
    setup=POSTGRES + "initdb --no-sync --auth=trust --wal-segsize=1",
    script=POSTGRES + r"""
    postgres -k $PWD -h '' -c fsync=off -c shared_buffers=16MB -c dynamic_shared_memory_type=mmap \
      -c restart_after_crash=off 2> server.log &
    server=$!
    until pg_isready -q || ! kill -0 $server; do sleep 0.1; done
    check tables 'pgbench --initialize --quiet'
    check transactions 'pgbench --connect --client 2 --jobs 2 --transactions $transactions --random-seed 1 |
                        grep -E "^number of (transactions actually|failed)"'
    check accounts 'psql -Atc "select aid, abalance from pgbench_accounts order by aid" | sha256sum'
    check history 'psql -Atc "select count(*), sum(delta) from pgbench_history"'
    check shutdown 'pg_ctl stop --silent --mode fast'
    wait $server
    check server "exit $?"
    check log '! grep -E "PANIC|ERROR|terminated by|exited with exit code ([2-9]|1[0-9])" server.log'
    """,
    settings={"quick": {"transactions": "60"}, "normal": {"transactions": "400"},
              "long": {"transactions": "2500"}})

# dd takes a short read for a whole block, so it shows any system call that was cut short.
PIPELINES = Suite(
    setup="""
    mkdir tree
    for number in {1..32}; do seq $number 7 $((number * 40000)) > tree/$number; done""",
    script=r"""
    pack() { tar --create --sort=name --mtime=@0 tree; }
    for ((round = 1; round <= rounds; round++)); do
      check "dd of zeros $round" 'dd if=/dev/zero bs=32M count=24 status=none | cksum'
      check "dd of random bytes $round" 'dd if=/dev/urandom bs=16M count=8 status=none | wc -c'
      check "tar and dd $round" 'pack | dd bs=1M iflag=fullblock status=none | sha256sum'
      check "xz $round" 'pack | xz -0 --threads=2 --block-size=4MiB | tee packed.xz | sha256sum'
      check "unpacking $round" 'rm -rf copy && mkdir copy && xz -d < packed.xz | tar -x -C copy &&
                                diff -r tree copy/tree && cat copy/tree/* | sha256sum'
    done""",
    settings={"quick": {"rounds": "1"}, "normal": {"rounds": "2"}, "long": {"rounds": "20"}})

SUITES = {"python": PYTHON, "stress-ng": STRESS_NG, "pgbench": PGBENCH, "pipelines": PIPELINES}


def read_results(output: str, folder: Path) -> dict[str, str]:
    """From a script's output, and from the JUnit files that it has left."""
    results = {name: value.strip() for name, value in re.findall(r"^RESULT (.*?): (.*)$", output, re.M)}
    for path in sorted(folder.glob("*.xml")):
        try:
            cases = list(ElementTree.parse(path).iter("testcase"))
        except ElementTree.ParseError:
            results[path.name] = "unreadable"
            continue
        seen: Counter[str] = Counter()
        for case in cases:
            name = case.get("name", "")
            seen[name] += 1
            verdicts = [part.tag for part in case if part.tag in ("failure", "error", "skipped")]
            results[name if seen[name] == 1 else f"{name} ({seen[name]})"] = " ".join(verdicts) or "ok"
    return results
