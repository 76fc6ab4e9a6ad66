env: CartPole-v1
agent: actor-critic
steps: 150000
