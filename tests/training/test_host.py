"""tcw as a guest in someone else's Python process."""

import ast
import gc
import inspect
import logging
import os
import signal
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pytest
import torch
from tiny import random_source
from training.jobs import signal_at_step, train_on

import tcw_plugin


def settings():
    return {
        "environment": dict(os.environ),
        "threads": torch.get_num_threads(),
        "random numbers": torch.get_rng_state().tolist(),
        "dynamo": torch._dynamo.config.get_config_copy(),
        "precision": (torch.get_default_dtype(), torch.get_float32_matmul_precision(), torch.is_grad_enabled()),
        "levels": [logging.getLogger(name).level for name in ("", "tcw", "lightning_fabric")],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)],
        "collector": gc.get_threshold(),
    }


LOADING = """
import gc, logging, os, signal, sys
import torch, torch._dynamo

called = []
sys.addaudithook(lambda event, arguments: event == "ctypes.dlsym" and called.append(arguments[1]))
{settings}
before = settings()
import tcw_plugin
tcw_plugin.load(sys.argv[1], "cpu")
assert not (changed := [name for name, value in settings().items() if value != before[name]]), changed
assert "mallopt" not in called
"""


def test_importing_and_loading_change_no_setting(run):
    script = LOADING.format(settings=inspect.getsource(settings))
    ended = subprocess.run([sys.executable, "-c", script, run], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


def test_the_command_keeps_freed_memory():
    script = "from tcw_plugin.cli import app; app.keep_freed_memory = lambda: print('kept'); app.main()"
    assert subprocess.check_output([sys.executable, "-c", script, "--version"], text=True).startswith("kept")


@pytest.mark.parametrize("stopped", [False, True])
def test_training_puts_the_settings_back(tmp_path, monkeypatch, request, caplog, stopped):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    caplog.set_level("DEBUG", "lightning_fabric")
    monkeypatch.setattr("tcw_plugin.training.engine.cores", lambda: 1)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    monkeypatch.setattr("tcw_plugin.training.trackers.find_spec", lambda _: True)
    monkeypatch.setattr("tcw_plugin.training.trackers._to_mlflow", lambda *_: os.environ.update(SET_BY_TRACKER="1"))
    if stopped:
        signal_at_step(2, signal.SIGTERM, monkeypatch.setattr)
    before = settings()
    with pytest.raises(tcw_plugin.TcwError, match="Stopped") if stopped else nullcontext():
        train_on(random_source(), tmp_path, "training.compile=true", "training.trackers=[mlflow]")
    assert settings() == before


def test_no_module_imports_a_private_name_of_torch():
    """Any release of torch may move one, and `import tcw_plugin` would then fail."""
    imported = []
    for path in Path(tcw_plugin.__file__).parent.rglob("*.py"):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported += [prefix + each.name for each in node.names]
    assert "torch.Tensor" in imported
    assert [name for name in imported if name.startswith("torch") and "._" in name] == []
