# Needs the atari extra, about 7 GB of memory for replay, and in practice a GPU.
env: {id: ALE/Pong-v5, num_envs: 4}
agent:
  name: dqn
  network: {hidden: [512]}
  lr: 1e-4
  clip_rewards: true
  normalize_rewards: false
  epsilon: {start: 1.0, end: 0.01, steps: 250000}
  batch_size: 32
  buffer_size: 1000000
  learning_starts: 20000
  train_every: 4
  target_every: 4000
  n_step: 3
  double: true
  loss: huber
steps: 3000000
eval: {every: 250000, episodes: 5}
