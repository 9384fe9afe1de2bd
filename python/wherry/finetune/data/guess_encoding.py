"""Run as a script: answers each pickled sample of bytes with what chardet makes of it.

It is a process of its own because chardet's tables take 30 MiB that Python never gives back.
"""

import contextlib
import pickle
import sys

# Text in these is ASCII, or all but Windows-1252, and would be mistaken for them.
_LOOK_ALIKES = ("utf-7", "hz", "iso2022_jp_2", "iso2022_kr", "iso8859-4", "iso8859-15", "cp437")


def main() -> None:
    import chardet

    with contextlib.suppress(EOFError):
        while True:
            sample, limit = pickle.load(sys.stdin.buffer)
            found = chardet.detect(
                sample,
                max_bytes=limit,
                prefer_superset=True,
                compat_names=False,
                exclude_encodings=_LOOK_ALIKES,
            )
            pickle.dump((found["encoding"], found["mime_type"]), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
