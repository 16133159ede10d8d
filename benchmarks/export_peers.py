"""What a user of another program would write: `python export_peers.py PEER run.d out.mgf`."""

import sys
from pathlib import Path


def alphatims(run: Path, out: Path) -> None:
    from alphatims.bruker import TimsTOF

    TimsTOF(str(run)).save_as_spectra(str(out.parent), out.name, overwrite=True)


def pyopenms(run: Path, out: Path) -> None:
    import pyopenms as oms

    config = oms.BrukerTimsFile.Config()
    config.load_ms1 = out.suffix == ".mzML"
    spectra = oms.BrukerTimsFile().load(str(run), config)
    (oms.MzMLFile() if config.load_ms1 else oms.MascotGenericFile()).store(str(out), spectra)


def openmassspec(run: Path, out: Path) -> None:
    import openmassspec_io

    openmassspec_io.to_mzml(str(run), str(out))


if __name__ == "__main__":
    peers = {"AlphaTims": alphatims, "pyOpenMS": pyopenms, "openmassspec-io": openmassspec}
    peers[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
