# msl and 2t over Europe, for the lowest error in the first day: half an hour of one CPU core.
data:
  variables: [msl, 2t]
  train: [1980, 1989]
  validation: 2020
model:
  embedding: {name: patch, size: 4, positions: learned}
  backbone: {name: neighbourhood, width: 128, depth: 6, heads: 4, mlp_ratio: 2}
  anomalies: [msl, 2t]
training:
  timesteps: [6h, 12h, 24h]
  max_steps: 6000
  batch_size: 30
  learning_rate: 0.005
  variable_weights: {msl: 1.5}
  stages: [{share: 0.08, rollout: 2}]
  validation_starts: 120
