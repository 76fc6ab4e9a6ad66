# Needs the mujoco extra.
env: {id: Hopper-v5, num_envs: 4}
agent:
  name: ppo
  gamma: 0.995
  lr: {start: 4e-4, end: 1e-5}
  rollout_steps: 512
  batch_size: 64
  epochs: 10
  initial_std: 0.6
steps: 1000000
