env: {id: CartPole-v1, num_envs: 8}
agent:
  name: ppo
  lr: {start: 1e-3, end: 1e-5}
  rollout_steps: 64
  gae_lambda: 0.95
  epochs: 10
  batch_size: 128
steps: 40000
