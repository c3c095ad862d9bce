import json
import pickletools
from zipfile import ZipFile

import pytest
import torch
from tiny import tcw

import tcw_plugin
from tcw_plugin.anemoi.export import export, load_exported


def test_the_file_holds_the_model_and_pickles_only_the_shell(run, tmp_path):
    out = tmp_path / "model.ckpt"
    assert tcw("export", run, "--out", out).stdout == f"{out}\n"
    with ZipFile(out) as archive:
        pickled = {
            name for code, name, _ in pickletools.genops(archive.read("archive/data.pkl")) if code.name == "GLOBAL"
        }
        dataset = json.loads(archive.read("archive/anemoi-metadata/anemoi.json"))["dataset"]["data"]
    assert {name for name in pickled if "tcw" in name} == {"tcw_plugin.anemoi.shell Shell"}
    assert dataset["data_request"] == {"grid": [15, 15], "area": [90, 0, -90, 345]}
    assert dataset["variables_metadata"]["msl"]["mars"] == {"param": "msl", "levtype": "sfc"}
    loaded, original = load_exported(out, "cpu"), tcw_plugin.load(run, "cpu")
    assert loaded.metadata == original.metadata
    torch.testing.assert_close(loaded.forecaster.state_dict(), original.forecaster.state_dict(), rtol=0, atol=0)


def test_earlier_work_is_kept(run, tmp_path):
    out = tmp_path / "model.ckpt"
    out.write_text("earlier")
    with pytest.raises(tcw_plugin.TcwError, match="already exists"):
        export(run, out)
    with pytest.raises(tcw_plugin.TcwError, match=r"ends in \.ckpt"):
        export(run, run / "model.safetensors", overwrite=True)
    assert out.read_text() == "earlier"
    assert export(run, out, overwrite=True).read_bytes().startswith(b"PK")
