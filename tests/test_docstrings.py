"""Every public function documents each parameter, and has an example that runs."""

import doctest
import inspect
import re

import numpy as np
import pytest

import tims2parquet as t2p
from tims2parquet import simulate, spectrl
from tims2parquet.run import RawRun
from tims2parquet.simulate import simulate_bruker, simulate_cohort


def public_functions():
    found = [
        getattr(module, name)
        for module in (t2p, t2p.plots, simulate, spectrl)
        for name in module.__all__
    ]
    for owner in (t2p.Dataset, t2p.Spectrum, RawRun):
        found += [value for name, value in vars(owner).items() if not name.startswith("_")]
    return [each for each in found if inspect.isfunction(each)]


each_function = pytest.mark.parametrize(
    "function", public_functions(), ids=lambda each: f"{each.__module__}.{each.__qualname__}"
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """What the examples assume: runs in `raw`, their dataset in `out`, and an image's."""
    folder = tmp_path_factory.mktemp("examples")
    simulate_cohort(folder / "raw", peaks=100_000)
    t2p.convert(folder / "raw", folder / "out")
    image = simulate_bruker(folder / "image.d", "tsf_imaging", peaks=4_000, frames=16)
    t2p.convert(image.path, folder / "imaging")
    return folder


@each_function
def test_every_parameter_is_documented(function):
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.M)
    assert documented == [name for name in inspect.signature(function).parameters if name != "self"]


@each_function
def test_the_example_runs(function, study, monkeypatch):
    monkeypatch.chdir(study)
    with t2p.open_run("raw/control_dda_1.d") as run, t2p.open_dataset("out") as ds:
        names = {"t2p": t2p, "ds": ds, "run": run, "spectrl": spectrl, "np": np}
        names["spectrum"] = ds.spectrum("control_dda_1", "precursor=1")
        example = doctest.DocTestParser().get_doctest(function.__doc__, names, "example", None, 0)
        failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
