"""A signal reaches the command once, whether it is sent to `memprof run` or to the whole group."""

import os
import signal
import subprocess
import sys

COUNTER = """
import signal, time
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
signal.signal(signal.SIGTERM, signal.SIG_DFL)
print(flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.5)
print(len(seen), flush=True)
time.sleep(60)
"""

for send in (os.kill, os.killpg):
    process = subprocess.Popen(["memprof", "run", "-o", "out", "--", sys.executable, "-c", COUNTER],
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True)
    process.stdout.readline()
    send(process.pid, signal.SIGINT)
    assert process.stdout.readline() == b"1\n"
    send(process.pid, signal.SIGTERM)
    assert b"ended on signal 15" in process.communicate()[1]
    assert process.returncode == -signal.SIGTERM
