# anemoi-training with tcw's neighbourhood backbone as its processor, small enough for a CPU.
# It trains on a 6-hourly global store from `tcw prepare`; anemoi_training.sh gives the paths.
defaults:
  - data: zarr
  - dataloader: native_grid
  - diagnostics: evaluation
  - system: example
  - graph: encoder_decoder_only
  - model: graphtransformer
  - task: forecaster
  - training: single
  - _self_

config_validation: false  # Anemoi's schemas know only its own processors

model:
  num_channels: 64
  # A reference replaces the default processor. Keys written under `processor` would be merged into it.
  processor: ${model.tcw}
  tcw:
    _target_: tcw_plugin.anemoi.processor.NeighbourhoodProcessor
    grid: O16
    backbone: {width: "${model.num_channels}", depth: 2, heads: 4}
  encoders:
    "0": {mapper: &mapper {num_heads: 4, num_chunks: 1, gradient_checkpointing: false, graph_attention_backend: pyg}}
  decoders:
    "0": {mapper: *mapper}
  compile: []
  bounding: {datasets: {data: []}}

graph:
  attributes:
    regular:  # the default area weights fail on a regular grid, whose poles repeat one point
      area_weight: {_target_: anemoi.graphs.nodes.attributes.IsolatitudeAreaWeights, norm: unit-max}
  nodes:
    data:
      attributes: ${graph.attributes.regular}
    hidden:
      node_builder:
        _target_: tcw_plugin.anemoi.processor.hidden_nodes
        grid: ${model.tcw.grid}

data:
  datasets:
    data:
      forcing: []
      diagnostic: []
      processors: {normalizer: {config: {std: [], max: [], none: []}}}

dataloader:
  pin_memory: false
  num_workers: {training: 1, validation: 1, test: 1}
  limit_batches: {validation: 4}
  training: {datasets: {data: {end: 80%}}}
  validation: {datasets: {data: {start: 80%, end: null}}}
  test: {datasets: {data: {start: 80%}}}

training:
  max_steps: 30
  precision: 32
  num_sanity_val_steps: 0
  metrics: {datasets: {data: [msl]}}
  optimization: {lr: 2.0e-3, lr_scheduler: {warmup_t: 3}}

system:
  hardware: {accelerator: cpu}
  input: {graph: "${system.output.root}/graph.pt"}

diagnostics:
  plot: {callbacks: []}
  log: {mlflow: {tracking_uri: null}}
