# Needs the box2d extra.
env: LunarLander-v3
agent:
  name: dqn
  gamma: 0.995
  lr: {start: 1e-3, end: 2e-5}
  network: {hidden: [128, 128], layer_norm: true}
  epsilon: {start: 1.0, end: 0.03, fraction: 0.15}
  batch_size: 64
  buffer_size: 150000
  train_every: 2
  target_every: 250
  n_step: 3
  double: true
steps: 150000
