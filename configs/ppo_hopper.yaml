# Needs the mujoco extra. Early entropy keeps it from settling for standing still or diving forward.
env: {id: Hopper-v5, num_envs: 4}
agent:
  name: ppo
  gamma: 0.995
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 4e-4, end: 3e-5}
  rollout_steps: 512
  gae_lambda: 0.97
  epochs: 10
  batch_size: 64
  initial_std: 1.0
  entropy: {start: 0.01, end: 0.0, fraction: 0.9}
steps: 1000000
