import re
import subprocess
import sys

import pytest

from scripts.generate import ROOT, generated
from tests.support.streams import call, chat_stream

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_generated_docs_and_schema_are_current():
    stale = [path.name for path, text in generated().items() if path.read_text(encoding="utf-8") != text]
    assert stale == [], "run: .venv/bin/python scripts/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_a_target(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_error_code_is_in_troubleshooting():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "app").rglob("*.py"))
    codes = set(re.findall(r'(?:ToolstitchError|\.error)\(\s*"([a-z_]+)"', source)) - {"client_disconnected"}
    page = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")
    assert len(codes) > 15
    assert [code for code in codes if f"`{code}`" not in page] == []


def test_the_librarys_examples_run(upstream, monkeypatch):
    upstream.streams(chat_stream(call("{}", "now", id="c1")))
    monkeypatch.setenv("OPENAI_BASE_URL", upstream.url)
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "library.md").read_text(encoding="utf-8"), re.DOTALL)
    assert "index-missing" in subprocess.check_output([sys.executable, "-c", "\n".join(examples)], text=True)
