env:
  id: CartPole-v1
  wrappers: [{name: "rlcli.wrappers:HideObservation", kwargs: {indices: [1, 3]}}]  # the two velocities
agent:
  name: ppo
  memory: 64
  network: {hidden: [64, 64], activation: tanh}
  lr: {start: 1e-3, end: 3e-5}
  rollout_steps: 1024
  gae_lambda: 0.95
  epochs: 10
  batch_size: 256
  entropy: 0.02
steps: 50000
