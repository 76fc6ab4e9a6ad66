env:
  id: Pendulum-v1
  wrappers: [{name: "rlcli.wrappers:HideObservation", kwargs: {indices: [2]}}]  # the angular velocity
  num_envs: 8
agent:
  name: ppo
  memory: 64
  gamma: 0.97
  network: {hidden: [64, 64], activation: relu}
  lr: {start: 1e-3, end: 5e-5}
  rollout_steps: 128
  gae_lambda: 0.85
  epochs: 10
  batch_size: 128
  initial_std: 0.8
  entropy: 0.06  # with less, some seeds settle for hanging still
steps: 100000
