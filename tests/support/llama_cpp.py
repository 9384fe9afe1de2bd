"""Runs llama.cpp's programs, which the tests find on PATH."""

import shutil
import subprocess

import numpy as np
import pytest

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-debug"), reason="needs llama.cpp")

# One thread, and attention in float32.
_EXACT = ["-t", "1", "-c", "256", "--no-warmup", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]


def run(*command):
    done = subprocess.run(
        [str(word) for word in command], stdin=subprocess.DEVNULL, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-3000:]
    return done.stdout.decode(errors="replace")


def llama_cpp_logits(path, text, *flags):
    """The text's tokens, and the logits of the next."""
    saving = ["--save-logits", "--logits-output-dir", path.parent]
    run("llama-debug", "-m", path, "-p", text, *_EXACT, *saving, *flags)
    stem = path.parent / f"llamacpp-{path.stem}"
    tokens = np.fromfile(f"{stem}-tokens.bin", np.int32).tolist()
    return tokens, np.fromfile(f"{stem}.bin", np.float32)


def llama_cpp_text(path, text, count, *flags):
    """The greedy continuation."""
    greedy = ["-n", count, "--temp", 0, "-no-cnv", "--no-display-prompt", "--special"]
    # On a busy machine it may exit before its logger has written all.
    for _ in range(20):
        output = run("llama-completion", "-m", path, "-p", text, *_EXACT, *greedy, *flags)
        if output.endswith("\n\n"):
            return output.removesuffix("\n\n")
    pytest.fail(f"llama-completion did not end its output: {output!r}")
