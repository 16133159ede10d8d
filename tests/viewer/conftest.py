import pytest
from support import browsing, needs
from support import series as planted


@pytest.fixture(scope="session")
def series(tmp_path_factory):
    """A folder with `out` and `samples.csv`, and the simulated runs by name."""
    folder = tmp_path_factory.mktemp("series")
    return folder, planted.simulate_series(folder)


@pytest.fixture(scope="module")
def browser():
    if browsing.CHROMIUM is None:
        needs.missing("no chromium on the PATH")
    with browsing.chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """It must raise no error, and ask nothing of any other machine."""
    context = browser.new_context(
        viewport=browsing.LAPTOP, permissions=["clipboard-read", "clipboard-write"]
    )
    opened, problems = context.new_page(), []
    # The first query of a fresh installation compiles its kernels.
    opened.set_default_timeout(120_000)
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    opened.on("pageerror", lambda error: problems.append(error.stack))
    opened.on("console", lambda note: note.type == "error" and problems.append(note.text))
    opened.on("request", lambda asked: asked.url.startswith(local) or problems.append(asked.url))
    yield opened
    title = opened.title()
    context.close()
    assert not problems
    assert title != "harmed"
