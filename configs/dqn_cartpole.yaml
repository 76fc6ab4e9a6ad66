# Double DQN with 10-step returns. Observations and rewards are normalised by default.
env: CartPole-v1
agent:
  name: dqn
  gamma: 0.99
  lr: {start: 2e-3, end: 2e-5}
  network: {hidden: [64, 64]}
  epsilon: {start: 1.0, end: 0.05, fraction: 0.2}
  batch_size: 64
  learning_starts: 1000
  train_every: 4
  target_every: 250
  n_step: 10
  double: true
steps: 20000
eval: {every: 10000, episodes: 10}
