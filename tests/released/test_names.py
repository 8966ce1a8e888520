import inspect
from pathlib import Path

import pytest

import toolstitch
from tests.released import observe
from tests.released.observe import each_recorded

SOURCE = Path(toolstitch.__file__).parent


@pytest.mark.parametrize(
    ("release", "kind"), each_recorded("names", "command_line", "config_keys", "profiles", "public_names")
)
def test_no_name_is_gone(release, kind):
    assert set(observe.recorded(release, "names")[kind]) - set(getattr(observe, kind)()) == set()


@pytest.mark.parametrize("release", observe.RELEASES)
@pytest.mark.parametrize("name", ["ToolstitchError", "repair_chunks", "repair_sse"])
def test_a_new_parameter_is_optional(release, name):
    parameters = inspect.signature(getattr(toolstitch, name)).parameters.values()
    required = [each.name for each in parameters if each.default is each.empty]
    signatures = "\n".join(observe.recorded(release, "names")["public_names"])
    assert [each for each in required if f"{name}({each}:" not in signatures] == []


@pytest.mark.parametrize("release", observe.RELEASES)
def test_no_repair_is_gone(release):
    """The page's table is generated from the catalogue, and test_docs.py keeps it current."""
    page = (Path(__file__).parents[2] / "docs" / "repairs.md").read_text(encoding="utf-8")
    assert set(observe.recorded(release, "names")["repairs"]) - set(observe.repairs_on(page)) == set()


@pytest.mark.parametrize(("release", "kind"), each_recorded("names", "error_codes", "causes", "outcomes"))
def test_no_code_is_gone(release, kind):
    """The routes and captures cause many of them. This covers the rest, such as those that need a signal or a bug."""
    source = "".join(path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py"))
    assert [code for code in observe.recorded(release, "names")[kind] if f'"{code}"' not in source] == []
