"""The manual stays true: its links lead somewhere, its configs are valid and its Python runs."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from tiny import CONFIG

from tcw_plugin.config.reading import read_config
from tcw_plugin.config.schema import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(f"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_key_is_documented():
    text = (ROOT / "docs/configuration.md").read_text("utf-8")
    keys = [key for section in Config.model_fields.values() for key in section.annotation.model_fields]
    assert [key for key in keys if f"`{key}`" not in text] == []


@pytest.mark.parametrize("name", ["configuration", "training", "schedules", "ensembles"])
def test_the_configs_are_valid(name, tmp_path):
    examples = blocks(ROOT / f"docs/{name}.md", "yaml")
    assert examples
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert read_config(tmp_path / "example.yaml", ["training.max_steps=1"]).training.max_steps == 1


def test_the_python_example_runs(simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("era5").mkdir()
    shutil.copy(simulated, "era5")
    Path("tcw.yaml").write_text(yaml.safe_dump(CONFIG))
    (example,) = blocks(ROOT / "docs/python.md", "python")
    exec(example, results := {})
    assert results["at_oslo"].sizes == {"lead": 5, "member": 8}
    assert Path("python.grib").read_bytes().startswith(b"GRIB")
