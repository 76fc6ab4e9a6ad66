# Needs the box2d extra.
env: LunarLanderContinuous-v3
agent:
  name: sac
  gamma: 0.995
  lr: {start: 2e-3, end: 1e-4}
  network: {hidden: [64, 64], layer_norm: true}
  batch_size: 128
  buffer_size: 150000
  train_every: 2
  n_step: 3
  target_std: {start: 0.2, end: 0.08}
steps: 120000
