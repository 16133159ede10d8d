import pytest
from support.reference import Raw, Study

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker, simulate_cohort

REAL = [
    *(f"bruker/{run}" for run in ("dda-flex", "dda-lzf-truncated", "dia-diagonal", "dia-pro")),
    *(f"bruker/{run}" for run in ("maldi-imaging-tsf", "maldi-pasef-negative", "prm-ht")),
    *(f"agilent/{run}" for run in ("copper", "ims-allions", "qqq-mrm", "qqq-thyrox", "yellow")),
]
SIMULATED = {
    "mixed": {"frames": 120, "empty_frames": [1, 30]},
    "diagonal": {"frames": 27},
    "maldi_tdf": {"frames": 36},
}


def study(sources, out, **options):
    compact = options.pop("compact", False)
    t2p.convert(sources, out, compact=compact, **options)
    return Study(t2p.open_dataset(out), {path.stem: Raw(path, **options) for path in sources})


@pytest.fixture(scope="session")
def real(shared_runs, tmp_path_factory):
    sources = [shared_runs / f"{run}.d" for run in REAL]
    return study(sources, tmp_path_factory.mktemp("real"), skip_bad_frames=True)


@pytest.fixture(scope="session")
def simulated_sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    return [
        simulate_bruker(folder / f"{mode}.d", mode, peaks=150_000, **options).path
        for mode, options in SIMULATED.items()
    ]


@pytest.fixture(scope="session")
def plain(simulated_sources, tmp_path_factory):
    return study(simulated_sources, tmp_path_factory.mktemp("plain"))


@pytest.fixture(scope="session")
def compact(simulated_sources, tmp_path_factory):
    return study(simulated_sources, tmp_path_factory.mktemp("compact"), compact=True)


@pytest.fixture(
    params=[
        *(("real", run.partition("/")[2]) for run in REAL),
        *((kind, mode) for kind in ("plain", "compact") for mode in SIMULATED),
    ],
    ids="-".join,
)
def case(request):
    """A dataset, and one of its runs as the raw reader gives it."""
    kind, run = request.param
    dataset, raw = request.getfixturevalue(kind)
    return dataset, raw[run]


@pytest.fixture(scope="session")
def digest(tmp_path_factory):
    """As `cohort`, of simulated peptides. `raw` also has `psms.tsv` and `proteins.fasta`."""
    folder = tmp_path_factory.mktemp("digest")
    runs = simulate_cohort(folder / "raw", peaks=500_000, peptides=True)
    t2p.convert(folder / "raw", folder / "out")
    return folder, runs


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder with the simulated study in `raw` and its dataset in `out`, and the study's runs."""
    folder = tmp_path_factory.mktemp("cohort")
    runs = simulate_cohort(folder / "raw", peaks=100_000)
    t2p.convert(folder / "raw", folder / "out")
    return folder, runs
