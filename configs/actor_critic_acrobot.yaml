env: {id: Acrobot-v1, num_envs: 8}
agent:
  name: actor-critic
  lr: {start: 2e-3, end: 2e-5}
  rollout_steps: 8
  gae_lambda: 0.9
steps: 250000
