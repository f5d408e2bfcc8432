"""Each case runs plainly and under `memprof run`, and must go the same way."""

import os
import pty
import re
import select
import signal
import subprocess

signal.alarm(200)


def start(command: list[str]) -> subprocess.Popen[bytes]:
    def as_a_shell_does() -> None:
        os.setpgid(0, 0)
        for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)

    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
                            preexec_fn=as_a_shell_does)


def stop_signal(job: subprocess.Popen[bytes]) -> int:
    status = os.waitpid(job.pid, os.WUNTRACED)[1]
    assert os.WIFSTOPPED(status), status
    return os.WSTOPSIG(status)


def stops_itself(tool: list[str]) -> None:
    for name in ("TSTP", "STOP", "TTIN", "TTOU"):
        for target, resume in (("$$", os.kill), ("$$", os.killpg), ("0", os.kill), ("0", os.killpg)):
            job = start(tool + ["sh", "-c", f"kill -{name} {target}; kill -{name} {target}; exit 5"])
            for _ in range(2):
                assert stop_signal(job) == signal.Signals["SIG" + name]
                resume(job.pid, signal.SIGCONT)
            assert job.wait() == 5


def is_reached_by_its_own_id(tool: list[str]) -> None:
    for number, status in ((signal.SIGCONT, 5), (signal.SIGKILL, -signal.SIGKILL)):
        job = start(tool + ["sh", "-c", "echo $$; kill -STOP $$; exit 5"])
        command = int(job.stdout.readline())
        stop_signal(job)
        os.kill(command, number)
        assert job.wait() == status


def handles_ctrl_z(tool: list[str]) -> None:
    for send in (os.kill, os.killpg):
        job = start(tool + ["sh", "-c", "trap 'echo caught' TSTP; echo; read x; read x; exit 5"])
        job.stdout.readline()
        send(job.pid, signal.SIGTSTP)
        job.stdin.write(b"\n")
        assert job.stdout.readline() == b"caught\n"
        job.stdin.close()
        assert os.waitpid(job.pid, os.WUNTRACED)[1] == 5 << 8


def closes_descriptors(tool: list[str]) -> None:
    ready, inherited = os.pipe()
    job = subprocess.Popen(tool + ["bash", "-c", f"exec {inherited}>&- >&- <&-; exec sleep 300"],
                           stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[inherited])
    os.close(inherited)
    assert os.read(ready, 1) == b"" and job.stdout.read() == b""
    closing = select.poll()
    closing.register(job.stdin, select.POLLERR)
    assert closing.poll()
    job.terminate()
    job.wait()


def on_a_terminal(tool: list[str]) -> None:
    shell, terminal = pty.fork()
    if not shell:
        for number in (signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe("bash", ["bash", "--norc", "--noediting", "-ib"], {**os.environ, "PS1": "outer> "})

    def say(text: str, *answers: str) -> None:
        os.write(terminal, text.encode())
        seen = ""
        while not all(re.search(answer, seen) for answer in answers):
            assert select.select([terminal], [], [], 30)[0], (tool, text, seen)
            seen += os.read(terminal, 4096).decode()

    prefix = " ".join(tool)
    say("", "outer> ")
    say(f"{prefix} sed s/a/b/\nxa\n", "xb")
    say("\x1a", "Stopped", "outer> ")
    say("bg\n", "&\r\n(.|\n)*Stopped")  # It reads from the terminal.
    say("fg\nya\n", "yb")
    say("\x04", "outer> ")
    say("stty tostop\n", "outer> ")
    say(f"{prefix} expr 40 + 2 &\n", "Stopped")
    say("fg\n", "42\r\n(.|\n)*outer> ")

    # This shell makes a process group of its own.
    say(f"PS1=in''ner: {prefix} bash --norc --noediting -i\n", "inner:")
    say("suspend\n", "Stopped", "outer> ")
    say("fg\n", "inner:")
    say("echo $((6 * 7))\n", "42\r\n(.|\n)*inner:")
    say("exit\n", "outer> ")
    os.write(terminal, b"exit 0\n")
    assert os.waitpid(shell, 0)[1] == 0


for case in (stops_itself, is_reached_by_its_own_id, handles_ctrl_z, closes_descriptors, on_a_terminal):
    print(case.__name__, flush=True)
    case([])
    case(["memprof", "run", "-q", "-o", "out", "--"])
