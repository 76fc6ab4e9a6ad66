# SAC with a small network and an update at every step: RLtools' own settings.
env: {id: Pendulum-v1, num_envs: 1}
agent:
  name: sac
  gamma: 0.99
  lr: 0.001
  network: {hidden: [64, 64], activation: relu, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  batch_size: 100
  buffer_size: 10000
  learning_starts: 100
  train_every: 1
  updates: 1
  actor_every: 1
  tau: 0.005
  n_step: 1
  target_std: 0.089  # an entropy of -1 for each number of the action
  push: 0.0
steps: 10000
eval: {every: null, episodes: 1}
