# DQN with a wide network and bursts of updates: the RL Zoo's recipe for CartPole.
env: {id: CartPole-v1, num_envs: 1}
agent:
  name: dqn
  gamma: 0.99
  lr: 0.0023
  network: {hidden: [256, 256], activation: relu, layer_norm: false}
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 10.0
  batch_size: 64
  buffer_size: 100000
  learning_starts: 1000
  train_every: 256
  updates: 128
  target_every: 10
  n_step: 1
  double: false
  dueling: false
  loss: huber
  epsilon: {start: 1.0, end: 0.04, steps: 8000}
steps: 50000
eval: {every: null, episodes: 1}
