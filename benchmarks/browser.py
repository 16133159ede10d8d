"""Time the viewer and the report in headless Chromium, and print a Markdown table.

Needs Linux, the `test` extra, `chromium` on the PATH, and 5 GB of disk. The simulated cohorts stay
in the work folder, so a second run takes under a minute.
"""

import argparse
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from measuring import OURS, duration, seconds_of, timed_process

import tims2parquet as t2p
from tims2parquet.simulate import simulate_bruker

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.browsing import LAPTOP, answered, axis, chromium, drag, place, settled, viewer

RUNS, PEAKS_A_RUN, REPORTED_RUNS, ROUNDS = 20, 50_000_000, 500, 7

# From the last input event until the frame after the panels' next answers has been painted.
_STOPWATCH = """(names) => {
    const panels = names.map((name) => document.getElementById(name));
    const before = panels.map((panel) => panel.dataset.answers);
    window.timed = new Promise((done) => {
        let start;
        for (const kind of ["pointerup", "keydown"]) {
            addEventListener(kind, (event) => start = event.timeStamp, true);
        }
        const watcher = new MutationObserver(() => {
            if (panels.some((panel, k) => panel.dataset.answers == before[k])) return;
            watcher.disconnect();
            requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1e3)));
        });
        for (const panel of panels) watcher.observe(panel, {attributes: true});
    });
}"""

Row = tuple[str, str, str]


def cohort(out: Path, runs: int, modes: list[str], **options: Any) -> Path:
    """A simulated dataset, with whatever runs it still lacks."""
    present = t2p.open_dataset(out).runs if out.exists() else []
    for number in range(runs):
        mode = modes[number % len(modes)]
        if (raw := out.parent / f"{mode}_{number:03}.d").name not in present:
            shutil.rmtree(raw, ignore_errors=True)
            t2p.convert(simulate_bruker(raw, mode, seed=number, **options).path, out)
            shutil.rmtree(raw)
    return out


def timed(page: Any, panels: list[str], act: Callable[[], object]) -> float:
    page.evaluate(_STOPWATCH, panels)
    act()
    seconds = page.evaluate("window.timed")
    settled(page)
    if messages := page.locator(".message:visible").all_inner_texts():
        raise RuntimeError(messages)
    return seconds


def spread(times: list[float]) -> str:
    return f"{duration(median(times))} (at most {duration(max(times))})"


def first_picture(browser: Any, out: Path) -> tuple[float, float]:
    """From the command to the chromatograms, and to all panels. The browser is open already."""
    page, start = browser.new_page(viewport=LAPTOP), time.perf_counter()
    with viewer(out) as (address, _):
        page.goto(address, wait_until="commit")
        page.wait_for_selector(".panel[data-answers='1']")
        place(page, "chromatograms", 0, 0)
        first = time.perf_counter() - start
        settled(page)
        place(page, "spectrum", 0, 0)
        whole = time.perf_counter() - start
        page.close()
    return first, whole


def viewing(browser: Any, out: Path) -> Iterator[Row]:
    # The first start compiles the kernels, and brings the files into the system's cache.
    firsts, wholes = zip(*[first_picture(browser, out) for _ in range(4)][1:], strict=True)
    yield "First picture, from the command", spread(firsts), "3 s"
    yield "All three panels, from the command", spread(wholes), ""
    with viewer(out) as (address, process):
        page = browser.new_page(viewport=LAPTOP)
        page.goto(address)
        settled(page)
        times: dict[str, list[float]] = {"frame": [], "zoom": [], "xic": []}
        for time_ in np.linspace(*axis(page, "chromatograms", "x"), ROUNDS + 2)[1:-1]:
            point = place(page, "chromatograms", time_, 1)
            times["frame"].append(
                timed(page, ["heatmap", "spectrum"], lambda p=point: page.mouse.click(*p))
            )
            times["zoom"].append(
                timed(page, ["heatmap"], lambda: drag(page, "heatmap", (600, 0.85), (800, 1.15)))
            )
            with answered(page, "heatmap"):
                page.click("#unzoom")
        yield "Another frame: map and spectrum", spread(times["frame"]), "0.3 s"
        yield "A zoom of the map", spread(times["zoom"]), "0.3 s"
        with answered(page, "chromatograms"):
            page.check("#all")
        for mz in np.linspace(522.311, 922.311, ROUNDS):
            page.fill("[name=mz]", f"{mz:.3f}")
            times["xic"].append(
                timed(page, ["chromatograms"], lambda: page.keyboard.press("Enter"))
            )
        yield f"A chromatogram across {RUNS} runs", spread(times["xic"]), "0.5 s"
        status = Path(f"/proc/{process.pid}/status").read_text()
        kilobytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
        yield "The server's peak memory", f"{kilobytes * 1024 / 1e6:,.0f} MB", "1,000 MB"
        page.close()


def reporting(browser: Any, out: Path) -> Iterator[Row]:
    file, page = out.with_suffix(".html"), browser.new_page(viewport=LAPTOP)
    usage = timed_process([*OURS, "report", out, "-o", file])
    yield f"Writing a report on {REPORTED_RUNS} runs", duration(usage.seconds), ""
    yield "Its size", f"{file.stat().st_size / 1e6:.1f} MB", "20 MB"

    def painted(act: Callable[[], object]) -> str:
        def act_and_paint() -> None:
            act()
            page.wait_for_function("Bokeh.documents[0]?.is_idle")
            place(page, "tic", 0, 0)

        return duration(seconds_of(act_and_paint))

    yield "Opening it", painted(lambda: page.goto(file.as_uri())), ""
    yield "Colouring it anew", painted(lambda: page.select_option("#color-by", "(method)")), ""
    yield "Opening a run's section", painted(lambda: page.click("#run-250 summary")), ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for the simulated cohorts")
    parser.add_argument("--only", choices=["viewer", "report"])
    given = parser.parse_args()
    (work := given.work.resolve()).mkdir(exist_ok=True)
    jobs = []
    if given.only != "report":
        jobs.append((viewing, cohort(work / "large", RUNS, ["dda", "dia"], peaks=PEAKS_A_RUN)))
    if given.only != "viewer":
        small = {"peaks": 20_000, "frames": 1_000, "scans": 100}
        jobs.append((reporting, cohort(work / "many", REPORTED_RUNS, ["ms1"], **small)))
    print("| work | median | aim |\n|---|---|---|")
    with chromium() as browser:
        for job, out in jobs:
            for row in job(browser, out):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
