"""Third parties' packages: the example, and broken, clashing and absent ones."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
import yaml
from tiny import CONFIG, tcw

import tcw_plugin
from tcw_plugin import TcwError
from tcw_plugin.cli.components import components
from tcw_plugin.config.reading import read_config
from tcw_plugin.model.registry import registered
from tcw_plugin.testing import check_component

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = (DOCS / "example_plugin" / "tcw_example.py").read_text()
CONTRACTS = "from tcw_plugin.model.contracts import *\n"


@pytest.fixture
def example():
    if not importlib.util.find_spec("tcw_example"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("pip install docs/example_plugin")
    return importlib.import_module("tcw_example")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays out a package as pip does, with its component called `Euler`, and returns its metadata folder."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)

    def install(package, name, source=EXAMPLE, kind="conditioner"):
        metadata = site / f"{package}-1.0.dist-info"
        metadata.mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[tcw.{kind}s]\n{name} = {package}:Euler\n")
        (site / f"{package}.py").write_text(source)
        sys.modules.pop(package, None)
        rescan()
        return metadata

    yield install
    registered.cache_clear()


def rescan():
    importlib.invalidate_caches()
    registered.cache_clear()


def test_the_example_trains_and_forecasts_through_the_command(example, simulated, tmp_path):
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(CONFIG))
    settings = ["model.conditioner={name: euler, reference: 6h}", "forecast.steps=hierarchical"]
    trained = tcw("train", "config.yaml", simulated, "--out=run", *(f"--set={s}" for s in settings), cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    forecast = tcw("forecast", "run", simulated, "--lead=12h", "--out=forecast.nc", cwd=tmp_path)
    assert forecast.returncode == 0, forecast.stderr

    model = tcw_plugin.load(tmp_path / "run")
    conditioner = model.forecaster.network.conditioner
    assert isinstance(conditioner, example.Euler) and conditioner.hours == 6
    assert model.metadata.provenance.packages["conditioner"] == "tcw-example"
    with xarray.open_dataset(tmp_path / "forecast.nc") as written:
        msl = written["msl"].squeeze().values
    np.testing.assert_allclose(msl, model.forecast(simulated, "12h")["msl"].squeeze(), rtol=1e-6)
    assert np.abs(msl[-1] - msl[0]).max() > 1


def test_the_example_keeps_the_contract(example):
    check_component(example.Euler)


def test_the_tutorial_shows_the_example_as_it_is_in_under_40_lines():
    assert len(EXAMPLE.splitlines()) < 40
    assert f"```python\n{EXAMPLE}```" in (DOCS / "plugins.md").read_text()


def test_a_plugins_options_are_validated_like_our_own(install):
    install("acme", "mine")
    with pytest.raises(TcwError, match=r"Unknown key 'referense'\. Did you mean 'reference'"):
        read_config(CONFIG, ["model.conditioner={name: mine, referense: 6h}"])
    with pytest.raises(TcwError, match="Did you mean 'mine'"):
        read_config(CONFIG, ["model.conditioner=mien"])


@pytest.mark.parametrize(
    ("kind", "source", "cause"),
    [
        ("conditioner", "import no_such_module", "No module named 'no_such_module'"),
        ("conditioner", "def (", "SyntaxError"),
        ("conditioner", "raise SystemExit('no licence')", "no licence"),
        ("conditioner", "", "has no attribute 'Euler'"),
        ("backbone", EXAMPLE, "is not a subclass of tcw_plugin.model.contracts.Backbone"),
        ("conditioner", CONTRACTS + "class Euler(Conditioner): pass", "does not define forward, modulator"),
        ("backbone", CONTRACTS + "class Euler(Backbone): forward, Options = id, Options", "BackboneOptions"),
        ("embedding", CONTRACTS + "class Euler(Embedding): forward = id", "does not set `layout`"),
        ("conditioner", EXAMPLE.replace("reference", "name"), "an option called `name`"),
    ],
    ids=["import", "syntax", "exit", "attribute", "kind", "abstract", "options", "layout", "name"],
)
def test_a_broken_plugin_fails_only_when_it_is_named(kind, source, cause, install, run, capsys):
    install("acme", "broken", source, kind)
    assert read_config(CONFIG).model.conditioner.name == "adaln"
    assert tcw_plugin.load(run).metadata.updates == 30
    with pytest.raises(TcwError, match=f"The {kind} 'broken' of the package acme .*{cause}"):
        read_config(CONFIG, [f"model.{kind}=broken"])
    components()
    listed = capsys.readouterr().out
    assert "broken (acme): unusable." in listed and "patch (tcw-plugin): One linear map to each patch" in listed


def test_a_clash_names_both_packages_and_spares_other_names(install, capsys):
    install("acme", "film")
    assert read_config(CONFIG).model.conditioner.name == "adaln"
    with pytest.raises(TcwError, match="'film' is registered by several packages: acme, tcw-plugin"):
        read_config(CONFIG, ["model.conditioner=film"])
    components()
    assert "film (acme): unusable." in capsys.readouterr().out


def test_a_checkpoint_names_its_absent_package_even_if_another_has_taken_the_name(install, simulated, tmp_path):
    metadata = install("Acme_Weather", "mine")
    overrides = ["model.conditioner=mine", "forecast.steps=hierarchical"]
    run = tcw_plugin.train(CONFIG, simulated, tmp_path / "run", overrides)
    shutil.rmtree(metadata)
    rescan()
    with pytest.raises(TcwError, match=r"uses the conditioner 'mine' .* Install acme-weather\."):
        tcw_plugin.load(run)
    install("rival", "mine")
    with pytest.raises(TcwError, match=r"Install acme-weather\."):
        tcw_plugin.load(run)
