env: {id: Pendulum-v1, num_envs: 4}
agent:
  name: ppo
  gamma: 0.95
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 256
  gae_lambda: 0.9
  epochs: 10
  batch_size: 64
  initial_std: 0.7
steps: 100000
