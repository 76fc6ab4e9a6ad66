# Needs the minatar extra. The network is that of Young and Tian (2019).
env: {id: MinAtar/Breakout-v1, num_envs: 16}
agent:
  name: dqn
  network: {hidden: [128]}
  lr: {start: 1e-3, end: 5e-5}
  epsilon: {start: 1.0, end: 0.02, fraction: 0.2}
  learning_starts: 5000
  train_every: 16
  target_every: 2000
  n_step: 3
  double: false
steps: 400000
