"""Writes the stub of the built extension: make_stub.py EXTENSION STUB.

The extension is loaded by itself, because the package around it is not assembled yet when a wheel
is built.
"""

import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen


def hide_package() -> None:
    """Signatures name the package's modules. StubGen must find those without importing them."""
    root = Path(__file__).resolve().parent.parent / "python"
    for path in root.glob("wherry/**/*.py"):
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        sys.modules[name] = ModuleType(name)


def main(extension: str, stub: str) -> None:
    spec = importlib.util.spec_from_file_location("wherry._C", extension)
    if spec is None or spec.loader is None:
        raise SystemExit(f"{extension} is not an extension module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    hide_package()
    sys.modules[spec.name] = module
    generator = StubGen(module, include_private=True, quiet=True)
    generator.put(module)
    # The module has a dtype named bool, which would hide the type.
    text = re.sub(r"(?<=[ \[])bool\b", "builtins.bool", generator.get())
    Path(stub).write_text(f"import builtins\n{text}")


if __name__ == "__main__":
    main(*sys.argv[1:])
