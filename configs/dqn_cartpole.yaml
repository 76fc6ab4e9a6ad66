env: CartPole-v1
agent:
  name: dqn
  n_step: 10
  lr: {start: 2e-3, end: 0}
steps: 30000
eval: {every: null}
