"""Write the frozen dataset of format version 2 and its answers. Only release 0.2.0 may run this.

PYTHONPATH=RELEASE/src:tests python tests/store/format_2/make.py
"""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from store.format_1.make import answers

import tims2parquet
from tims2parquet.simulate import simulate_bruker

HERE = Path(__file__).parent


def main():
    assert tims2parquet.__version__ == "0.2.0", "later releases must open that release's files"
    with TemporaryDirectory() as raw:
        simulate_bruker(Path(raw, "dda.d"), "dda", peaks=600, frames=18, scans=100)
        tims2parquet.convert(raw, HERE / "dataset")
    shutil.rmtree(HERE / "dataset" / ".tims2parquet")
    found = answers(HERE / "dataset")
    lines = [f"{json.dumps(key)}: {json.dumps(rows)}" for key, rows in found.items()]
    (HERE / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
