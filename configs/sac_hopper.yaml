# Needs the mujoco extra. The settings are those of sac_halfcheetah.
env: Hopper-v5
agent:
  name: sac
  gamma: 0.99
  lr: {start: 1.5e-3, end: 1e-4}
  network: {hidden: [64, 64], layer_norm: true}
  batch_size: 128
  learning_starts: 2000
  n_step: 3
  target_std: {start: 0.3, end: 0.08}
  push: 0
steps: 100000
