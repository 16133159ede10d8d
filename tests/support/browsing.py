"""A headless Chromium, and the viewer as its user starts it. The benchmark uses these too."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
LAPTOP = {"width": 1440, "height": 900}
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

_PLACE = """([name, x, y]) => {
    const view = Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name(name));
    const corner = view.canvas_view.el.getBoundingClientRect();
    return [corner.x + view.frame.x_scale.compute(x), corner.y + view.frame.y_scale.compute(y)];
}"""


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        arguments = [*_OFFLINE, "--disable-gpu", "--disable-quic", "--no-first-run"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


@contextmanager
def viewer(*arguments):
    """The address that `tims2parquet view` prints, and its process."""
    command = [sys.executable, "-m", "tims2parquet", "view", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.terminate()


def place(page, plot, x, y):
    """Where on the page a plot shows these values."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    return page.evaluate(_PLACE, [plot, x, y])


def drag(page, plot, start, end):
    start, end = place(page, plot, *start), place(page, plot, *end)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def axis(page, plot, name):
    script = "([plot, name]) => Bokeh.documents[0].get_model_by_name(plot)[`${name}_range`]"
    return page.evaluate(
        f"(a) => {{ const r = ({script})(a); return [r.start, r.end] }}", [plot, name]
    )


def settled(page):
    """Wait until every panel that is shown has its answer."""
    page.wait_for_function(
        "document.body.dataset.connected && [...document.querySelectorAll('.panel')].every("
        "(panel) => panel.hidden || (panel.ariaBusy == 'false' && panel.dataset.answers > 0))"
    )


@contextmanager
def answered(page, *panels):
    """The block does something that these panels must answer."""
    before = {name: page.get_attribute(f"#{name}", "data-answers") for name in panels}
    yield
    for name, count in before.items():
        page.wait_for_selector(f"#{name}[aria-busy=false]:not([data-answers='{count}'])")


def click(page, plot, x, y):
    page.mouse.click(*place(page, plot, x, y))


def drawn(page, source, column):
    """A column of one of the page's data sources, as lists in which None stands for NaN."""
    return page.evaluate(
        """([source, column]) => {
            const plain = (v) => typeof v == "object" ? Array.from(v, plain) : v === v ? v : null;
            return plain(Bokeh.documents[0].get_model_by_name(source).data[column]);
        }""",
        [source, column],
    )
