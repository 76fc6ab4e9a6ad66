# SAC as published, with a wide network and a large batch.
env: {id: HalfCheetah-v5, num_envs: 1}
agent:
  name: sac
  gamma: 0.99
  lr: 0.0003
  network: {hidden: [256, 256], activation: relu, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  batch_size: 256
  buffer_size: 10000
  learning_starts: 1000
  train_every: 1
  updates: 1
  actor_every: 1
  tau: 0.005
  n_step: 1
  target_std: 0.089  # an entropy of -1 for each number of the action
  push: 0.0
steps: 5000
eval: {every: null, episodes: 1}
