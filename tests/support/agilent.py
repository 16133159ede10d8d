"""Reading runs into plain arrays, reading mzML, and editing copies of runs."""

import base64
import gzip
import shutil
import struct
import zlib
from contextlib import contextmanager
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

import tims2parquet as t2p
from tims2parquet.simulate.agilent.layout import record_type


def by_frame(reader):
    """Each frame's columns of `peaks` or `centroids` as arrays, by frame id."""
    table = reader.read_all()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    ids, starts, counts = np.unique(columns["frame"], return_index=True, return_counts=True)
    return {
        frame: {name: values[start : start + count] for name, values in columns.items()}
        for frame, start, count in zip(ids.tolist(), starts, counts, strict=True)
    }


def read_peaks(path, **options):
    with t2p.open_run(path, **options) as run:
        return run.peaks(exact_mz=True).read_all()


def finding_codes(path, **options):
    with t2p.open_run(path, **options) as run:
        return [finding.code for finding in run.findings()]


class Exported(NamedTuple):
    id: str
    params: dict
    x: np.ndarray
    intensity: np.ndarray


def read_export(shared_runs, name, kind):
    """Each `spectrum` or `chromatogram` of the vendor's mzML."""
    with gzip.open(shared_runs / "expected" / name / "vendor.mzML.gz") as file:
        root = ElementTree.parse(file).getroot()
    for element in root.iterfind(f".//{{*}}{kind}"):
        x, intensity, *_ = map(_array, element.iterfind(".//{*}binaryDataArray"))
        yield Exported(element.get("id"), _params(element), x, intensity)


def _params(element):
    return {param.get("name"): param.get("value") for param in element.iterfind(".//{*}cvParam")}


def _array(element):
    params, data = _params(element), base64.b64decode(element.findtext("{*}binary") or "")
    if data and "zlib compression" in params:
        data = zlib.decompress(data)
    return np.frombuffer(data, "<f4" if "32-bit float" in params else "<f8").astype(np.float64)


def copy_run(source, folder):
    """A writable copy, and its AcqData folder."""
    target = folder / source.name
    for file in source.rglob("*.*"):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return target, target / "AcqData"


def replace_text(file, old, new):
    content = file.read_bytes()
    assert old.encode() in content
    file.write_bytes(content.replace(old.encode(), new.encode()))


def overwrite(file, offset, data):
    with file.open("r+b") as opened:
        opened.seek(offset)
        opened.write(data)


@contextmanager
def edited_records(data):
    """The records of a simulated run with centroids, written back afterwards."""
    content = bytearray((data / "MSScan.bin").read_bytes())
    (first,) = struct.unpack_from("<i", content, 88)
    yield np.frombuffer(content, record_type(2), offset=first)
    (data / "MSScan.bin").write_bytes(content)
