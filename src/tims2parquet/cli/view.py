"""`tims2parquet view`."""

import sys
import threading
import warnings
from typing import Annotated

import typer

from tims2parquet.cli import parameters as shared
from tims2parquet.core.extras import import_extra
from tims2parquet.core.leftovers import scratch_folder


def view(
    out: shared.DatasetArgument,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="By default, any free port.")
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the address, as for an SSH tunnel.")
    ] = False,
    runs: shared.RunsOption = None,
    samples: shared.SamplesOption = None,
    psms: shared.PsmsOption = None,
) -> None:
    """Look at a dataset in the browser: chromatograms, maps, spectra and ion images."""
    import_extra("bokeh", "viewer")
    from tims2parquet.analysis.unmeasured import UnmeasuredWarning
    from tims2parquet.cli.opening import opened
    from tims2parquet.viewer.app.server import serve

    def announce(address: str) -> None:
        print(address, flush=True)
        print(
            "Open this address, and keep it to yourself. Ctrl-C stops the viewer.", file=sys.stderr
        )
        if not no_browser:
            threading.Thread(target=_open_browser, args=(address,), daemon=True).start()

    with opened(out, runs, samples, psms) as dataset:
        # The page says which runs did not measure something.
        warnings.simplefilter("ignore", UnmeasuredWarning)
        serve(dataset, port, announce)


def _open_browser(address: str) -> None:
    """Through a private file, since every user of a machine can read a command's arguments."""
    import webbrowser

    page = scratch_folder() / "viewer.html"
    page.write_text(f'<meta http-equiv="refresh" content="0; url={address}">', "utf-8")
    webbrowser.open(page.as_uri())
