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
    "analyzer scan offset": "MS:1000803",
    "scan start time": "MS:1000016",
    "scan window lower limit": "MS:1000501",
    "scan window upper limit": "MS:1000500",
    "maldi spot identifier": "MS:1000552",
    "position x": "IMS:1000050",
    "position y": "IMS:1000051",
    "selected ion m/z": "MS:1000744",
    "charge state": "MS:1000041",
    "peak intensity": "MS:1000042",
    "inverse reduced ion mobility": "MS:1002815",
    "collisional cross sectional area": "MS:1002954",
    "isolation window target m/z": "MS:1000827",
    "isolation window lower offset": "MS:1000828",
    "isolation window upper offset": "MS:1000829",
    "collision-induced dissociation": "MS:1000133",
    "collision energy": "MS:1000045",
    "raw inverse reduced ion mobility array": "MS:1003008",
    "raw ion mobility drift time array": "MS:1003153",
    "instrument model": "MS:1000031",
    "acquisition software": "MS:1001455",
    "mass spectrometer file format": "MS:1000560",
    "custom unreleased software tool": "MS:1000799",
    "file format conversion": "MS:1000530",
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
