env: Acrobot-v1
agent:
  name: dqn
  gamma: 0.98
  lr: {start: 4e-3, end: 1e-5}
  network: {hidden: [128, 128], layer_norm: true}
  epsilon: {start: 1.0, end: 0.05, fraction: 0.15}
  batch_size: 128
  train_every: 1
  target_every: 50
  n_step: 3
  double: true
steps: 50000
