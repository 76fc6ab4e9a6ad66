env: Pendulum-v1
agent:
  name: sac
  gamma: 0.98
  lr: {start: 3e-3, end: 2e-4}
  network: {hidden: [64, 64], layer_norm: true}
  batch_size: 64
  n_step: 3
  push: 0
steps: 7000
