"""Run as a script: answers each pickled sample of bytes with what chardet makes of it.

It is a process of its own because chardet's tables take 30 MiB that Python never gives back.
"""

import contextlib
import pickle
import sys

# Those that people save files in. With the rest, a lone "£" or "©" passes for a rare code page.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (*range(1250, 1259), 850, 866, 874, 932, 949)),
    *("iso8859-2", "iso8859-5", "iso8859-7", "mac-roman", "koi8-r", "koi8-u"),
    *("gb18030", "big5hkscs", "euc_jis_2004"),
)
# Much the commonest, so it wins a close call.
_WEIGHTS = {"cp1252": 1.3}


def main() -> None:
    import chardet

    with contextlib.suppress(EOFError):
        while True:
            sample, limit = pickle.load(sys.stdin.buffer)
            guesses = chardet.detect_all(
                sample,
                ignore_threshold=True,
                max_bytes=limit,
                compat_names=False,
                include_encodings=_ENCODINGS,
            )
            best = max(
                guesses, key=lambda g: g["confidence"] * _WEIGHTS.get(g["encoding"] or "", 1)
            )
            pickle.dump((best["encoding"], best["mime_type"]), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
