"""Runs of `wherry finetune` watched from outside: their peak memory, and what a signal leaves."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile

# A child inherits its parent's peak, so a small process stands between pytest and the command.
METER = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss)
"""


def command(*flags):
    words = (sys.executable, "-m", "wherry", "finetune", "--json", "--threads", 1, *flags)
    return list(map(str, words))


def metered(*flags):
    """The exit status, the peak in MiB as the kernel counted it, and standard error."""
    with tempfile.TemporaryDirectory() as out:
        words = [sys.executable, "-S", "-c", METER, *command("--out", out, *flags)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    status, kib = map(int, done.stdout.split())
    assert "Traceback" not in done.stderr, done.stderr
    return status, kib / 1024, done.stderr


def named_minimum(*flags):
    """The MiB that the job asks for when it is given too few."""
    status, _, said = metered(*flags, "--memory", "32MiB")
    assert status, "the job was not refused"
    return int(re.search(r"--memory (\d+)MiB", said)[1])


@contextlib.contextmanager
def under_way(*flags):
    """A run that has taken its first step."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command(*flags), text=True, **pipes) as child:
        try:
            assert json.loads(child.stdout.readline())["step"] == 1
            yield child
        finally:
            child.kill()
