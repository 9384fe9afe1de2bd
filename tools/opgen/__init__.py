"""Turns the op declarations in ops/*.yaml into C++ and a Python stub. See docs/operators.md."""
