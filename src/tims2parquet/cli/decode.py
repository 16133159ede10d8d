"""`tims2parquet decode`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from tims2parquet.cli.parameters import PeptideOption
from tims2parquet.cli.terminal import one_line, plain
from tims2parquet.core.formats import Format
from tims2parquet.errors import Tims2ParquetError, UsageError

# Room for a token at the format's hard limit, percent-encoded or in a URL.
_MOST_INPUT = 32 * 2**20


class DecodeFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def decode(
    token: Annotated[
        str,
        typer.Argument(metavar="TOKEN", help="A token, a URL with one, or - for standard input."),
    ] = "-",
    inspect: Annotated[
        bool, typer.Option("--inspect", help="Only the metadata and the arrays' encodings.")
    ] = False,
    form: Annotated[
        DecodeFormat,
        typer.Option("--format", case_sensitive=False, help="csv has the peaks alone."),
    ] = DecodeFormat.TABLE,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Draw it, as .png, .svg or .pdf."),
    ] = None,
    peptide: PeptideOption = None,
) -> None:
    """Print a spectrl token's metadata and peaks, or draw it with its peptide's ions."""
    from tims2parquet import spectrl

    if output is not None and (inspect or form is not DecodeFormat.TABLE):
        raise UsageError("-o writes a picture. Leave out --inspect and --format.")
    if peptide is not None and output is None:
        raise UsageError("--peptide labels a picture. Add -o FILE.png.")
    if inspect and form is DecodeFormat.CSV:
        raise UsageError("--inspect gives no peaks to write as CSV. Use --format json.")
    try:
        text = spectrl.from_url(_given(token))
        spectrum = spectrl.inspect(text) if inspect else spectrl.decode(text)
    except spectrl.SpectrlError as error:
        raise Tims2ParquetError(
            f"The token cannot be read: {error}. Check that it was copied whole."
        ) from None
    if output is not None:
        from tims2parquet import plots

        plots.save(plots.token(text, peptide=peptide), output)
        return
    document = _plain_data(spectrum) | {"length": spectrum.length}
    arrays = {
        key: array["values"] for key, array in document.get("arrays", {}).items() if not inspect
    }
    if form is DecodeFormat.JSON:
        print(plain(json.dumps(document, default=_json_value, ensure_ascii=False)))
        return
    if form is DecodeFormat.TABLE:
        print(*_outline(document, ""), "", sep="\n")
    if arrays:
        import pyarrow as pa

        from tims2parquet.cli.output import Output

        Output(Format(form)).write(pa.table(arrays).to_reader())


def _given(token: str) -> str:
    if token == "-":
        if sys.stdin.isatty():
            raise UsageError("No token was given. Give one as an argument, or pipe one in.")
        token = sys.stdin.buffer.read(_MOST_INPUT).decode("utf-8-sig", "replace")
    if token.count("spectrl.v") > 1 and "\n" in token.strip():
        raise UsageError("The input holds several tokens. Give one at a time.")
    # A token is often cut from the last column of a CSV file, with its quotes.
    return token.replace('"', "").strip().rpartition("\n")[2]


def _plain_data(part: Any) -> Any:
    """Dictionaries and lists, without what is empty, and with the names of the terms we know."""
    from tims2parquet.spectra.describing import NAMES

    if isinstance(part, list):
        return [_plain_data(item) for item in part]
    if isinstance(part, dict):
        return {str(key): _plain_data(value) for key, value in part.items()}
    if not is_dataclass(part):
        return part
    values = {field.name: getattr(part, field.name) for field in fields(part) if field.repr}
    values.pop("length_without_arrays", None)
    if values.get("accession") in NAMES and not values.get("name"):
        values["name"] = NAMES[values["accession"]]
    return {
        name: _plain_data(value)
        for name, value in values.items()
        if value is not None and not (isinstance(value, list | dict) and not value)
    }


def _json_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.hex()
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _outline(document: dict[str, Any], indent: str) -> Iterator[str]:
    from tims2parquet.spectra.describing import NAMES

    for key, value in document.items():
        if key in ("params", "user_params") and _are_terms(value):
            for term in value:
                unit = NAMES.get(term.get("unit"), term.get("unit", ""))
                stated = f": {term['value']} {unit}".rstrip() if "value" in term else ""
                label = term.get("name") or term["accession"]
                source = f"  [{term['accession']}]" if {"name", "accession"} <= set(term) else ""
                yield one_line(f"{indent}{label}{stated}{source}")
        elif key != "values":
            is_records = isinstance(value, list) and all(isinstance(v, dict) for v in value)
            for item in value if is_records else [value]:
                if isinstance(item, dict):
                    yield one_line(f"{indent}{key}:")
                    yield from _outline(item, indent + "  ")
                else:
                    yield one_line(f"{indent}{key}: {NAMES.get(str(item), item)}")


def _are_terms(value: Any) -> bool:
    """An extension's own data may use the same keys for anything."""
    return isinstance(value, list) and all(
        isinstance(term, dict)
        and (term.get("name") or "accession" in term)
        and isinstance(term.get("unit", ""), str)
        for term in value
    )
