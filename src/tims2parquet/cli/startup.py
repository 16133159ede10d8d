"""Settings that only suit a process of our own. Start-up is most of a small conversion."""

import atexit
import gc
import sys


def start_quickly(arguments: list[str]) -> None:
    # Imports make many objects and no garbage, and at exit there is no point in collecting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    uses_dask = any(word.startswith("--scheduler") for word in arguments)
    if arguments[:1] == ["convert"] and not uses_dask:
        sys.meta_path.insert(0, _WithoutPandas())


class _WithoutPandas:
    """pyarrow imports pandas wherever it is installed, only to tell its arrays from others."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("conversion does not use pandas", name=name)
