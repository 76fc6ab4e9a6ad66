env: MountainCar-v0
agent:
  name: dqn
  gamma: 0.99
  lr: {start: 2e-3, end: 1e-5}
  network: {hidden: [64, 64], layer_norm: true}
  epsilon: {start: 1.0, end: 0.02, fraction: 0.1}
  batch_size: 64
  train_every: 2
  target_every: 250
  n_step: 4
  double: true
steps: 120000
