"""The SQL macros, which are written in the files beside this one."""

import re
from functools import cache
from importlib.resources import files

from tims2parquet.core import mobility, schema, traces
from tims2parquet.sql.constants import literal

_FILES = ("arguments", "chromatograms", "fragments", "profiles")
_COMMENT = re.compile(r"^ *--.*\n", re.M)
_STATEMENT = re.compile(r"^(CREATE OR REPLACE MACRO (\w+).*?);$", re.M | re.S)
_FRONT = re.compile(r"AS TABLE\nFROM (_\w+)\(")


def _where_key(column: str, besides: str = "") -> str:
    """SQL for a column where it tells traces apart, and for NULL elsewhere."""
    kinds = ", ".join(literal(kind) for kind in traces.ISOLATION_KEYS[column] if kind != besides)
    return f"if(scan_type IN ({kinds}), {column}, NULL)"


#: What the macros share with the numpy code, by the name that they have for it in braces.
_SHARED = {
    "ppm": f"{traces.DEFAULT_PPM:g}",
    "frame_keys": ", ".join(traces.FRAME_KEYS),
    "isolation_keys": ", ".join(traces.ISOLATION_KEYS),
    # ddaPASEF's points come in the order of time, whatever they isolated.
    "isolation_order": ", ".join(
        _where_key(key, traces.POINT_SCAN_TYPE) for key in traces.ISOLATION_KEYS
    ),
    "masked_scan_method": _where_key("scan_method"),
    "all_ions": traces.ALL_IONS_SCAN_TYPE,
    "channel_jitter": traces.CHANNEL_JITTER,
    "unit_half_width": traces.UNIT_HALF_WIDTH,
    "unit_isolation": traces.UNIT_ISOLATION_WIDTH,
    "curve": mobility.CURVE_COLUMN,
    "factor": mobility.FACTOR_COLUMN,
    "ccs_constant": mobility.CCS_CONSTANT,
    "gas_mass": mobility.GAS_MASS,
    "gas_kelvin": mobility.GAS_KELVIN,
}


@cache
def macros() -> dict[str, str]:
    """The statement that defines each macro."""
    text = "".join((files(__name__) / f"{name}.sql").read_text("utf-8") for name in _FILES)
    text = _COMMENT.sub("", text).format_map(_SHARED)
    targeted = ", ".join(map(literal, schema.TARGETED_SCAN_TYPES))
    text += (
        f"CREATE OR REPLACE MACRO _is_targeted(type_) AS coalesce(type_ IN ({targeted}), false);"
    )
    statements = {name: statement for statement, name in _STATEMENT.findall(text)}
    fronts = {
        name: found[1]
        for name, statement in statements.items()
        if name[0] != "_" and (found := _FRONT.search(statement))
    }
    for name, body in fronts.items():
        statements[name] = _in_front_of(statements[body], statements[name])
    return {name: sql for name, sql in statements.items() if name not in fronts.values()}


def _in_front_of(body: str, front: str) -> str:
    """DuckDB refuses to create a macro with a parameter such as `run` if any macro that it calls
    uses a column of that name. So the body is a placeholder until its front exists."""
    signature = body.partition(" AS TABLE")[0]
    return f"{signature} AS TABLE SELECT 1;\n{front};\n{body}"
