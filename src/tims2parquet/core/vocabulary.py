"""The controlled-vocabulary terms that describe spectra, by their published names.

Those of one vendor are with its reader.
"""

from typing import NamedTuple

TERMS = {
    "ms level": "MS:1000511",
    "MS1 spectrum": "MS:1000579",
    "MSn spectrum": "MS:1000580",
    "SIM spectrum": "MS:1000582",
    "SRM spectrum": "MS:1000583",
    "precursor ion spectrum": "MS:1000341",
    "constant neutral gain spectrum": "MS:1000325",
    "constant neutral loss spectrum": "MS:1000326",
    "positive scan": "MS:1000130",
    "negative scan": "MS:1000129",
    "centroid spectrum": "MS:1000127",
    "profile spectrum": "MS:1000128",
    "sum of spectra": "MS:1000571",
    "no combination": "MS:1000795",
    "total ion current": "MS:1000285",
    "base peak m/z": "MS:1000504",
    "base peak intensity": "MS:1000505",
    "analyzer scan offset": "MS:1000803",
    "scan start time": "MS:1000016",
    "scan window lower limit": "MS:1000501",
    "scan window upper limit": "MS:1000500",
    "position x": "IMS:1000050",
    "position y": "IMS:1000051",
    "selected ion m/z": "MS:1000744",
    "charge state": "MS:1000041",
    "peak intensity": "MS:1000042",
    "inverse reduced ion mobility": "MS:1002815",
    "collisional cross sectional area": "MS:1002954",
    "proforma peptidoform ion notation": "MS:1003270",
    "proforma peptidoform sequence": "MS:1003169",
    "PSM-level q-value": "MS:1002354",
    "decoy peptide": "MS:1002217",
    "isolation window target m/z": "MS:1000827",
    "isolation window lower offset": "MS:1000828",
    "isolation window upper offset": "MS:1000829",
    "collision-induced dissociation": "MS:1000133",
    "collision energy": "MS:1000045",
    "raw inverse reduced ion mobility array": "MS:1003008",
    "raw ion mobility drift time array": "MS:1003153",
    "mean inverse reduced ion mobility array": "MS:1003006",
    "mean ion mobility drift time array": "MS:1002477",
    "m/z array": "MS:1000514",
    "intensity array": "MS:1000515",
    "time array": "MS:1000595",
    "32-bit float": "MS:1000521",
    "64-bit float": "MS:1000523",
    "no compression": "MS:1000576",
    "total ion current chromatogram": "MS:1000235",
    "selected ion monitoring chromatogram": "MS:1001472",
    "selected reaction monitoring chromatogram": "MS:1001473",
    "mass spectrum": "MS:1000294",
    "scan number only nativeID format": "MS:1000776",
    "instrument model": "MS:1000031",
    "acquisition software": "MS:1001455",
    "mass spectrometer file format": "MS:1000560",
    "custom unreleased software tool": "MS:1000799",
    "file format conversion": "MS:1000530",
    "Conversion to mzML": "MS:1000544",
    "data processing action": "MS:1000543",
    "peak picking": "MS:1000035",
    "area peak picking": "MS:1000801",
    "height peak picking": "MS:1000802",
    "precursor recalculation": "MS:1000780",
    "baseline reduction": "MS:1000593",
    "data filtering": "MS:1001486",
    "low intensity data point removal": "MS:1000594",
    "inclusive low intensity threshold": "MS:1000787",
    "processed": "IMS:1000031",
    "universally unique identifier": "IMS:1000080",
    "ibd SHA-1": "IMS:1000091",
    "max count of pixels x": "IMS:1000042",
    "max count of pixels y": "IMS:1000043",
    "pixel size (x)": "IMS:1000046",
    "pixel size y": "IMS:1000047",
    "external data": "IMS:1000101",
    "external offset": "IMS:1000102",
    "external array length": "IMS:1000103",
    "external encoded length": "IMS:1000104",
    "micrometer": "UO:0000017",
    "m/z": "MS:1000040",
    "number of detector counts": "MS:1000131",
    "volt-second per square centimeter": "MS:1002814",
    "second": "UO:0000010",
    "millisecond": "UO:0000028",
    "electronvolt": "UO:0000266",
    "square angstrom": "UO:0000324",
}


class Origin(NamedTuple):
    """Where a spectrum came from, as accessions that its reader chooses."""

    file_format: str = TERMS["mass spectrometer file format"]
    #: None where the vocabulary has no term for the form of our native id.
    id_format: str | None = None
    instrument: str = TERMS["instrument model"]
    software: str = TERMS["acquisition software"]
    #: Whether the reader scales intensities unless `stored_counts` is set.
    scales_counts: bool = False
