# Needs the box2d extra.
env: {id: LunarLander-v3, num_envs: 8}
agent:
  name: ppo
  gamma: 0.999
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 1e-3, end: 2e-5}
  rollout_steps: 256
  gae_lambda: 0.97
  epochs: 10
  batch_size: 128
  entropy: 0.005
steps: 400000
