env: Acrobot-v1
agent:
  name: dqn
  lr: {start: 1.5e-3, end: 1e-5}
  network: {hidden: [128, 128]}
  epsilon: {start: 1.0, end: 0.02, fraction: 0.15}
  batch_size: 64
  train_every: 2
  target_every: 200
  n_step: 4
  double: true
steps: 50000
