# An ensemble of msl and 2t over Europe: deterministic first, then the CRPS on single steps and on rollouts.
data:
  variables: [msl, 2t]
  train: [1980, 1989]
  validation: 2020
model:
  embedding: {name: patch, size: 4, positions: learned}
  backbone: {name: neighbourhood, width: 128, depth: 5, heads: 4, mlp_ratio: 2}
  anomalies: [msl, 2t]
training:
  timesteps: {6h: 1, 12h: 1, 24h: 2}
  max_steps: 3800
  batch_size: 24
  learning_rate: 0.005
  variable_weights: {2t: 2}
  stages:
    - {share: 0.3, members: 2}
    - {share: 0.08, members: 2, rollout: 2}
  validations: 5
  validation_starts: 200
forecast:
  steps: hierarchical
