"""The README's example works as written, and the documents' links lead somewhere."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DOCUMENTS = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def blocks(document, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / document).read_text(), re.S | re.M)


def test_the_first_hold_gives_the_balance_shown_however_often_it_is_run(serve, tmp_path):
    api = serve()
    settings = {"HOLDS_URL": api.url, "HOLDS_API_KEY": api.variables["HOLDS_API_KEY"], "no_proxy": "*"}
    (tmp_path / ".holds").mkdir()
    (tmp_path / ".holds/env").write_text(
        "".join(f"export {k}={shlex.quote(v)}\n" for k, v in settings.items())
    )

    def shell(script):
        return subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=True)

    first, again = (shell(blocks("README.md", "sh")[1]).stdout for _ in range(2))
    assert first.splitlines()[-1] == blocks("README.md", "json")[0].strip()
    assert again == first

    shell(". .holds/env\n" + blocks("docs/api.md", "sh")[0])
    batch = api.post("/v1/batch", content=blocks("docs/api.md", "json")[1])
    assert [result["status"] for result in batch.json()["results"]] == [201, 201]
    assert api.balance("alice") == (5_100, 0)


def anchors(document):
    headings = re.findall(r"^#+ (.*)", document.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_to_files_and_headings_that_exist(document):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", document.read_text()):
        target = document.parent / path if path else document
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
