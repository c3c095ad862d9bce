# An ensemble of msl and 2t over Europe: deterministic first, then the CRPS on single steps and on rollouts.
data:
  variables: [msl, 2t]
  train: [1980, 1989]
  validation: 2020
model:
  embedding: {name: patch, size: 4, positions: learned, whiten: true}
  backbone: {name: neighbourhood, width: 96, depth: 6, heads: 3, mlp_ratio: 2}
  anomalies: [msl, 2t]
training:
  timesteps: {6h: 1, 12h: 1, 24h: 2}
  max_steps: 4500
  batch_size: 24
  learning_rate: 0.006
  weight_decay: 0.3
  loss: {mse: 1, gradient: 1}
  stages:
    - {share: 0.4, members: 2, loss: {crps: 1, gradient: 1}}
    - {share: 0.1, members: 2, rollout: 4, loss: {crps: 1, gradient: 1}}
  validations: 5
  validation_starts: 200
forecast:
  steps: hierarchical
