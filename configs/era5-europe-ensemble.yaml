# An ensemble of msl and 2t over Europe: deterministic first, then the CRPS on single steps and on rollouts.
data:
  variables: [msl, 2t]
  train: [1980, 1989]
  validation: 2020
model:
  embedding: {name: patch, size: 4}
  backbone: {name: neighbourhood, width: 96, depth: 4, heads: 3, mlp_ratio: 2}
  anomalies: [msl, 2t]
training:
  timesteps: {6h: 1, 12h: 1, 24h: 2}
  max_steps: 3000
  batch_size: 24
  learning_rate: 0.006
  stages:
    - {share: 0.35, members: 2}
    - {share: 0.15, members: 2, rollout: 3}
forecast:
  steps: hierarchical
