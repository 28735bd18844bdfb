import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.one_level

ROOT = Path(__file__).parents[1]
BUILD = runpy.run_path(str(ROOT / "docs" / "build.py"))


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/large-data.md"])
def test_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert BUILD["run_page"](ROOT / page, tmp_path) > 0


def test_reference_is_current():
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == BUILD["reference"](), "run python docs/build.py"
