# DQN on pixels with the Nature CNN, cut short: it measures speed and learns nothing yet.
env: {id: ALE/Pong-v5, num_envs: 1}
agent:
  name: dqn
  gamma: 0.99
  lr: 0.0001
  normalize_observations: false
  normalize_rewards: false
  max_grad_norm: 10.0
  batch_size: 32
  buffer_size: 100000
  learning_starts: 1000
  train_every: 4
  updates: 1
  target_every: 1000
  n_step: 1
  double: false
  dueling: false
  loss: huber
  epsilon: {start: 1.0, end: 0.01, steps: 2000}
steps: 4000
eval: {every: null, episodes: 1}
