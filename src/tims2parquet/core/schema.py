"""The tables of a dataset. Any change to them is a new format version.

Each column's unit and precision is in docs/dataset.md, which a test keeps in step with this file.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from tims2parquet.core.arrays import arrow

FORMAT_VERSION = 2

INVERSE_K0_UNIT = "V s/cm2"
DRIFT_TIME_UNIT = "ms"

PROFILE = "profile"
CENTROID = "centroid"

#: A run's `mz_conversion` or `mobility_conversion` has this word if any value is not exact.
APPROXIMATION = "approximation"

#: The values of `runs.calibration`: that which is stored with the data, one that the instrument
#: wrote beside it, and one that was made afterwards.
AS_ACQUIRED, BY_INSTRUMENT, RECALIBRATED = "acquisition", "instrument", "recalibration"

# These scans measure only the m/z values that they store, not the range between them.
TARGETED_SCAN_TYPES = ("sim", "mrm", "icp")

_INT, _LONG, _REAL = pa.int32(), pa.int64(), pa.float64()
_TEXT, _FLAG = pa.string(), pa.bool_()
# In UTC, but without a zone: DuckDB cannot hand a zoned time to Python without pytz.
_TIME, _EPOCH = pa.timestamp("us"), datetime(1970, 1, 1)


def _schema(required: Mapping[str, pa.DataType], **optional: pa.DataType) -> pa.Schema:
    fields = [pa.field(name, kind, nullable=False) for name, kind in required.items()]
    return pa.schema([*fields, *optional.items()])


PEAKS = pa.schema(
    [
        pa.field("frame", _INT, nullable=False),
        pa.field("scan", _INT),
        pa.field("tof", _INT),
        pa.field("intensity", _REAL, nullable=False),
        pa.field("mz", _REAL, nullable=False),
        pa.field("mobility", _REAL),
    ]
)

FRAMES = _schema(
    {"frame": _INT, "rt": _REAL, "ms_level": _INT},
    polarity=_TEXT,
    scan_type=_TEXT,
    scan_method=_INT,
    mz_lower=_REAL,
    mz_upper=_REAL,
    representation=_TEXT,
    skipped=_FLAG,
    peak_count=_LONG,
    centroid_count=_LONG,
    tic=_REAL,
    base_peak_intensity=_REAL,
    accumulation_time=_REAL,
    ramp_time=_REAL,
    pressure=_REAL,
    scan_count=_INT,
    sample_count=_INT,
    window_group=_INT,
    property_group=_INT,
    mz_model=_TEXT,
    mz_parameters=pa.list_(pa.field("element", _REAL)),
    mobility_calibration=_INT,
    mobility_factor=_REAL,
    x=_INT,
    y=_INT,
    spot=_TEXT,
    region=_INT,
    stage_x=_REAL,
    stage_y=_REAL,
    laser_power=_REAL,
    laser_shots=_INT,
    peak_file=_TEXT,
    centroid_file=_TEXT,
)

SPECTRA = _schema(
    {"spectrum": _INT, "native_id": _TEXT, "frame": _INT, "rt": _REAL, "ms_level": _INT},
    polarity=_TEXT,
    precursor=_INT,
    precursor_mz=_REAL,
    precursor_charge=_INT,
    precursor_intensity=_REAL,
    monoisotopic_mz=_REAL,
    largest_peak_mz=_REAL,
    average_mz=_REAL,
    neutral_mass=_REAL,
    parent_frame=_INT,
    mobility=_REAL,
    mobility_lower=_REAL,
    mobility_upper=_REAL,
    ccs=_REAL,
    isolation_mz=_REAL,
    isolation_width=_REAL,
    collision_energy=_REAL,
    window_group=_INT,
    window_number=_INT,
    target=_INT,
    target_name=_TEXT,
    incomplete=_FLAG,
)

SELECTIONS = _schema(
    {"spectrum": _INT, "frame": _INT},
    scan_begin=_INT,
    scan_end=_INT,
    isolation_mz=_REAL,
    isolation_width=_REAL,
    collision_energy=_REAL,
)

WINDOWS = _schema(
    {"window_group": _INT, "window_number": _INT, "scan_begin": _INT, "scan_end": _INT},
    mobility_lower=_REAL,
    mobility_upper=_REAL,
    mz_lower=_REAL,
    mz_upper=_REAL,
    isolation_mz=_REAL,
    isolation_width=_REAL,
    collision_energy=_REAL,
)

MOBILITIES = _schema({"mobility_calibration": _INT, "scan": _INT, "mobility": _REAL})

METADATA = _schema({"section": _TEXT, "key": _TEXT}, item=_TEXT, value=_TEXT)

PROPERTIES = _schema(
    {"name": _TEXT}, property_group=_INT, frame=_INT, value=_REAL, text=_TEXT, bytes=pa.binary()
)

SEGMENTS = _schema(
    {"segment": _INT},
    first_frame=_INT,
    last_frame=_INT,
    rt_lower=_REAL,
    rt_upper=_REAL,
    is_calibration=_FLAG,
)

FINDINGS = _schema({"code": _TEXT, "severity": _TEXT, "message": _TEXT}, frame=_INT)

FILES = _schema(
    {"table_name": _TEXT, "file": _TEXT, "row_count": _LONG, "byte_count": _LONG, "checksum": _TEXT}
)

RUNS = _schema(
    {"vendor": _TEXT, "format": _TEXT},
    vendor_version=_TEXT,
    acquisition=_TEXT,
    instrument=_TEXT,
    instrument_serial=_TEXT,
    software=_TEXT,
    software_version=_TEXT,
    acquired_at=_TIME,
    sample_name=_TEXT,
    method=_TEXT,
    operator=_TEXT,
    closed_properly=_FLAG,
    polarities=_TEXT,
    frame_count=_LONG,
    ms1_frames=_LONG,
    ms2_frames=_LONG,
    pasef_frames=_LONG,
    dia_frames=_LONG,
    skipped_frames=_LONG,
    spectrum_count=_LONG,
    ms1_spectra=_LONG,
    ms2_spectra=_LONG,
    precursor_count=_LONG,
    dia_window_groups=_LONG,
    maldi_spots=_LONG,
    peak_count=_LONG,
    centroid_count=_LONG,
    scans_per_frame=_INT,
    rt_lower=_REAL,
    rt_upper=_REAL,
    mz_lower=_REAL,
    mz_upper=_REAL,
    mobility_lower=_REAL,
    mobility_upper=_REAL,
    mobility_unit=_TEXT,
    mz_conversion=_TEXT,
    mobility_conversion=_TEXT,
    details=_TEXT,
    pressure_compensation=_TEXT,
    stored_counts=_FLAG,
    approximate_calibration=_FLAG,
    skip_bad_frames=_FLAG,
    compact=_FLAG,
    source_bytes=_LONG,
    source_fingerprint=_TEXT,
    source_digest=_TEXT,
    source_stamp=_TEXT,
    files_checksum=_TEXT,
    format_version=_INT,
    converter_version=_TEXT,
    # New columns go last, since some of the above are read by their position.
    acquired_at_text=_TEXT,
    analyser=_TEXT,
    calibration=_TEXT,
    acquisition_calibration=_FLAG,
    source_checksum=_TEXT,
)

# In the order of publishing: `runs` comes last, because it marks a finished run.
TABLES: dict[str, pa.Schema] = {
    "peaks": PEAKS,
    "centroids": PEAKS,
    "frames": FRAMES,
    "spectra": SPECTRA,
    "selections": SELECTIONS,
    "windows": WINDOWS,
    "mobilities": MOBILITIES,
    "metadata": METADATA,
    "properties": PROPERTIES,
    "segments": SEGMENTS,
    "findings": FINDINGS,
    "files": FILES,
    "runs": RUNS,
}

# These are partitioned by `ms_level` below `run`.
POINT_TABLES = ("peaks", "centroids")
# The columns of `frames` that count each frame's rows of such a table, and name their file.
POINT_COLUMNS = {
    "peaks": ("peak_count", "peak_file"),
    "centroids": ("centroid_count", "centroid_file"),
}


def partition_keys(table: str) -> pa.Schema:
    levels = [("ms_level", pa.int32())] if table in POINT_TABLES else []
    return pa.schema([("run", pa.string()), *levels])


def build_table(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """A table of `schema` from some of its columns; the others are NULL, and so is NaN."""
    unknown = set(columns) - set(schema.names)
    if unknown:
        raise KeyError(f"not in the schema: {sorted(unknown)}")
    length = len(next(iter(columns.values())))
    arrays = [
        _as_array(columns[field.name], field.type)
        if field.name in columns
        else pa.nulls(length, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def table_from_rows(schema: pa.Schema, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """A table of `schema` from a few rows; absent keys are NULL."""
    return build_table(schema, {name: [row.get(name) for row in rows] for name in schema.names})


def empty_table(schema: pa.Schema) -> pa.Table:
    return table_from_rows(schema, [])


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """`table` with some of its columns replaced."""
    kept = dict(zip(table.column_names, table.columns, strict=True))
    return build_table(table.schema, kept | columns)


def _as_array(values: Any, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        if kind == _TIME:
            values = [time and (time - _EPOCH) // timedelta(microseconds=1) for time in values]
        values = arrow(values)
    return values if values.type == kind else values.cast(kind)
