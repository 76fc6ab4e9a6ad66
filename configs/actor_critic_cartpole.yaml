env: {id: CartPole-v1, num_envs: 8}
agent:
  name: actor-critic
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 16
  gae_lambda: 0.95
steps: 100000
