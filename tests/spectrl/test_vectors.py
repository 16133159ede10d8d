import runpy
from operator import itemgetter

import numpy as np
import pytest
from support import spectrl_wire as wire

from tims2parquet import spectrl as sp


@pytest.mark.parametrize("vector", wire.vectors("positive"), ids=itemgetter("name"))
def test_positive_vector(vector):
    arrays = sp.decode(vector["token"]).arrays
    assert arrays.keys() == vector["arrays"].keys()
    for key, expected in vector["arrays"].items():
        values = arrays[key].values
        assert values.dtype == expected["type"]
        assert values.tobytes() == np.array(expected["values"], expected["type"]).tobytes()
        assert values.flags.writeable


@pytest.mark.parametrize("vector", wire.vectors("negative"), ids=itemgetter("name"))
def test_negative_vector(vector):
    with pytest.raises(sp.SpectrlError, match=vector["message"]):
        sp.decode(vector["token"])
    if vector["inspectable"]:
        assert sp.inspect(vector["token"]).compression == "r"
    else:
        with pytest.raises(sp.SpectrlError, match=vector["message"]):
            sp.inspect(vector["token"])


def test_the_files_are_what_the_script_writes():
    def portable(vector):
        # Compressed bytes may differ between versions of zlib and Brotli.
        compressed = vector["token"].startswith(("spectrl.v3.z", "spectrl.v3.b"))
        return {**vector, "token": None} if compressed else vector

    made = runpy.run_path(str(wire.VECTOR_FOLDER / "make_vectors.py"))["vectors"]()
    for kind in ("positive", "negative"):
        assert list(map(portable, made[kind])) == list(map(portable, wire.vectors(kind)))
