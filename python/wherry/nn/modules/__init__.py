"""The classes behind the names in `wherry.nn`."""
