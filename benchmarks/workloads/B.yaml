# DQN with a small network and an update every ten steps.
env: {id: CartPole-v1, num_envs: 1}
agent:
  name: dqn
  gamma: 0.99
  lr: 0.00025
  network: {hidden: [120, 84], activation: relu, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 10.0
  batch_size: 128
  buffer_size: 10000
  learning_starts: 10000
  train_every: 10
  updates: 1
  target_every: 500
  n_step: 1
  double: false
  dueling: false
  loss: mse
  epsilon: {start: 1.0, end: 0.05, steps: 50000}
steps: 100000
eval: {every: null, episodes: 1}
