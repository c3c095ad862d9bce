# The small, plain model that benchmarks vary one thing of.
data:
  variables: [msl, vo_850]
  train: [2025-12-01, 2026-01-31]
  validation: [2026-02-01, 2026-02-14]
model:
  embedding: {name: patch, size: 4}
  conditioner: {name: adaln}
  backbone: {name: neighbourhood, width: 64, depth: 4, heads: 2, tile: 4, halo: 2}
  head: {name: patch}
training:
  timesteps: [6h, 12h, 24h]
  max_time: 75s
