"""The data options, under the path that they were released with."""

import argparse

from wherry.finetune.flags import add_options, given_options
from wherry.finetune.options import RUN_MARKER, DataError, DataOptions, PathArgument

__all__ = ["RUN_MARKER", "DataError", "DataOptions", "PathArgument"]


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, DataOptions)


def data_options(args: argparse.Namespace) -> DataOptions:
    return DataOptions(**given_options(args, DataOptions))
