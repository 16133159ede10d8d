"""The command line. It parses arguments and prints; each command imports what it needs."""

import os
import re
import sys
from collections.abc import Callable
from difflib import get_close_matches

import typer

from tims2parquet._version import __version__
from tims2parquet.cli import (
    convert,
    decode,
    demo,
    export,
    inspect,
    keeping,
    plot,
    report,
    sql,
    terminal,
    tokens,
    view,
    xic,
)
from tims2parquet.cli.inputs import sparing_inputs
from tims2parquet.cli.signals import stopping_on_signals
from tims2parquet.cli.startup import is_closed_pipe, start_quickly
from tims2parquet.errors import Tims2ParquetError, UsageError

_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130
_COMMANDS: dict[str, Callable[..., None]] = {
    "convert": convert.convert,
    "demo": demo.demo,
    "info": inspect.info,
    "check": inspect.check,
    "sql": sql.sql,
    "xic": xic.xic,
    "export": export.export,
    "tokens": tokens.tokens,
    "decode": decode.decode,
    "plot": plot.plot,
    "copy": keeping.copy,
    "remove": keeping.remove,
    "rename": keeping.rename,
    "report": report.report,
    "view": view.view,
}

app = typer.Typer(
    help="Turn Bruker timsTOF and Agilent MassHunter runs into Parquet, and query them.\n\n"
    "`tims2parquet SOURCE... OUT` is short for `tims2parquet convert SOURCE... OUT`.",
    epilog="`tims2parquet COMMAND --help` lists a command's options, and --version the version.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name, _command in _COMMANDS.items():
    app.command(_name)(sparing_inputs(_command))


def main(arguments: list[str] | None = None) -> None:
    # Run names are Unicode, whatever the code page of a Windows pipe.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    given = sys.argv[1:] if arguments is None else arguments
    if given == ["--version"]:
        print(f"tims2parquet {__version__}")
        return
    if arguments is None:
        start_quickly()
    try:
        with stopping_on_signals():
            app(_with_command(given), prog_name="tims2parquet")
    except UsageError as error:
        terminal.report("Error", error)
        sys.exit(_WRONG_USAGE)
    except Tims2ParquetError as error:
        terminal.report("Error", error)
        sys.exit(_FAILED)
    except OSError as error:
        if is_closed_pipe(error):
            # The reader, such as `head`, has all that it wants. Python would flush again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        else:
            terminal.report(
                "Error", f"{error}. Check the path, its permissions and the drive's free space."
            )
        sys.exit(_FAILED)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _with_command(given: list[str]) -> list[str]:
    """The arguments with `convert` before them, unless they start with a command."""
    if not given or given[0] in (*_COMMANDS, "-h", "--help"):
        return given
    word = given[0]
    if re.fullmatch(r"[^\W\d][\w-]*", word) and not os.path.lexists(word):
        similar = get_close_matches(word.lower(), _COMMANDS, 1)
        hint = (
            f"Did you mean {similar[0]}?"
            if similar
            else f"The commands are: {', '.join(_COMMANDS)}."
        )
        raise UsageError(f"{word!r} is not a command, and no run or folder has that name. {hint}")
    return ["convert", *given]
