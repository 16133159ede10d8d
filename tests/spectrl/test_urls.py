import pytest

from tims2parquet import spectrl as sp

TOKEN = "spectrl.v3.r.oQ-_.0123abcd"


def test_the_token_replaces_the_fragment():
    assert sp.to_url(TOKEN, "https://example.org/?a=1#old") == f"https://example.org/?a=1#{TOKEN}"


@pytest.mark.parametrize(
    "url",
    [
        f" {TOKEN}\n",
        f"https://example.org/spectrl.v3.html#{TOKEN}",
        f"https://example.org/?d=spectrl.v3.other#{TOKEN}",
        f"https://example.org/?a=1&d={TOKEN}&b=2#top",
        f"https://example.org/#/view?d={TOKEN.replace('.', '%2E')}",
        f"data:application/vnd.spectrl;v=3,{TOKEN}",
    ],
)
def test_the_token_is_found(url):
    assert sp.from_url(url) == TOKEN


@pytest.mark.parametrize("url", ["", "https://example.org/spectrl.v3.html#top"])
def test_no_token(url):
    with pytest.raises(sp.SpectrlError, match="spectrl token"):
        sp.from_url(url)
