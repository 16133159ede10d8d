"""Settings that only suit a process of our own. Start-up is most of a small conversion."""

import atexit
import gc


def start_quickly() -> None:
    # Imports make many objects and no garbage, and at exit there is no point in collecting.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
