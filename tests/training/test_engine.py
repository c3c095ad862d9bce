import os
from functools import partial

import pytest
import torch
from tiny import CONFIG, random_model, random_source
from training.jobs import STAGED, largest_difference, train_on

import tcw_plugin
from tcw_plugin import TcwError
from tcw_plugin.config.reading import read_config
from tcw_plugin.data.roles import Roles
from tcw_plugin.data.sampling import Sampler
from tcw_plugin.model.backbones.block import Block
from tcw_plugin.model.network import Network
from tcw_plugin.model.registry import KINDS, registered
from tcw_plugin.training.batches import gpu_readers, read_batch
from tcw_plugin.training.dataset import Dataset
from tcw_plugin.training.objective import Objective

DEEPER = "model.backbone.depth=3"


def test_compiled_blocks_share_one_graph_and_save_plain_weights(tmp_path, monkeypatch):
    graphs = []

    def backend(graph, inputs):
        """Traces as a GPU's would, and needs no C++ compiler."""
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    plain = train_on(random_source(), tmp_path / "plain", DEEPER)
    assert not graphs
    compiled = train_on(
        random_source(), tmp_path / "compiled", DEEPER, "training.compile=true", "training.recompute=true"
    )
    assert len(graphs) == 5  # the features, the embedding, all blocks, the head and the outputs
    assert largest_difference(compiled, plain) < 1e-5


def test_without_a_compiler_it_trains_uncompiled_and_says_so_once(tmp_path, monkeypatch, caplog):
    def backend(graph, inputs):
        raise OSError("no C compiler")

    torch._dynamo.reset()
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    run = train_on(random_source(), tmp_path / "run", DEEPER, "training.compile=true")
    assert caplog.text.count("runs uncompiled") == caplog.text.count("no C compiler") == 1
    assert largest_difference(run, train_on(random_source(), tmp_path / "plain", DEEPER)) == 0


def test_several_devices_are_refused_at_a_prompt_which_cannot_be_started_again(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.ps1", ">>> ", raising=False)
    with pytest.raises(TcwError, match="notebook or a prompt"):
        train_on(random_source(), tmp_path / "run", "training.devices=2")
    assert not (tmp_path / "run").exists()
    assert "LOCAL_WORLD_SIZE" not in os.environ


def test_one_process_is_refused_after_several_were_started(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    with pytest.raises(TcwError, match="already started several"):
        train_on(random_source(), tmp_path / "run")


@pytest.mark.parametrize(("design", "blocks"), [("model.networks=2", 6), ("model.head={name: flow, depth: 2}", 5)])
def test_recomputation_runs_each_block_again_with_the_same_dropout(tmp_path, monkeypatch, design, blocks):
    calls, forward = [], Block.forward
    monkeypatch.setattr(Block, "forward", lambda self, *given: calls.append(self.training) or forward(self, *given))
    runs, counts = [], []
    for recompute in ("false", "true"):
        settings = DEEPER, design, "model.backbone.drop_path=0.5", f"training.recompute={recompute}"
        runs.append(train_on(random_source(), tmp_path / recompute, *settings))
        counts.append(sum(calls))
        calls.clear()
    assert counts[1] - counts[0] == blocks * 6  # steps
    assert largest_difference(*runs) == 0


def test_the_lags_of_the_config_reach_the_network(tmp_path, monkeypatch):
    lags, forward = [], Network.forward

    def recording(self, features, history, *rest):
        lags.extend(history.lag.tolist() * self.training)
        return forward(self, features, history, *rest)

    monkeypatch.setattr(Network, "forward", recording)
    train_on(random_source(), tmp_path, "training.lags.none=1e8")
    assert lags[-24:] == [0] * 24  # all of the six batches


def test_training_in_bf16_stays_near_float32(tmp_path):
    source, settings = random_source(), ["training.recompute=true", "training.validations=1"]
    exact = train_on(source, tmp_path / "exact", *settings, config=STAGED)
    runs = exact, train_on(source, tmp_path / "bf16", *settings, "training.precision=bf16", config=STAGED)
    ours, theirs = (tcw_plugin.load(run).forecaster.networks[0].head.linear.weight.detach() for run in runs)
    assert 0 < (ours - theirs).norm() < 0.2 * ours.norm()  # which starts at zero


@pytest.mark.parametrize(("memory", "readers"), [(10**9, 12), (100_000, 2), (1, 1)])
def test_a_gpu_gets_a_reader_for_each_core_as_far_as_memory_allows(monkeypatch, memory, readers):
    source = random_source()
    dataset = Dataset.split(source, Roles.assign(source), None, None)
    monkeypatch.setattr("tcw_plugin.training.batches.cores", lambda: 12)
    monkeypatch.setattr("tcw_plugin.training.batches.machine_share", lambda: memory)
    # 4 samples of 3 states of 2 variables at 84 points are 8,064 bytes.
    assert gpu_readers(dataset, Sampler(dataset.training, {dataset.frequency: 1}, 0).batch(0, 4)) == readers


@pytest.mark.parametrize(("kind", "name"), [(kind, entry.name) for kind in KINDS for entry in registered(kind)])
def test_every_weight_has_a_gradient_as_ddp_requires(kind, name):
    source = random_source()
    chosen = [f"model.{kind}={{name: {name}{', width: 16, depth: 2' * (kind == 'backbone')}}}"]
    chosen += ["model.head=graph"] * (name == "graph")
    model, options = random_model(source, *chosen).train(), read_config(CONFIG).training
    dataset = Dataset.split(source, Roles.assign(source), None, None)
    batch = read_batch(dataset, Sampler(dataset.training, options.timesteps, 0).batch(0, 2))
    Objective(model, options)(batch, options.loss, None).sum().backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []
