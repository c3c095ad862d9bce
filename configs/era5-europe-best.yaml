# msl and 2t over Europe, for the lowest error: 45 minutes of one CPU core.
data:
  variables: [msl, 2t]
  train: [1980, 1989]
  validation: 2020
model:
  embedding: {name: patch, size: 4, positions: learned, whiten: true}
  backbone: {name: neighbourhood, width: 128, depth: 6, heads: 4, mlp_ratio: 2, drop_path: 0.15}
  anomalies: [msl, 2t]
training:
  timesteps: {6h: 5, 12h: 4, 24h: 6, 72h: 1}
  max_steps: 9000
  batch_size: 32
  learning_rate: 0.005
  weight_decay: 0.2
  loss: {mse: 1, gradient: 1}
  variable_weights: {2t: 0.6}
  stages: [{share: 0.1, rollout: 2}]
  validation_starts: 490
  validation_leads: [24h]
