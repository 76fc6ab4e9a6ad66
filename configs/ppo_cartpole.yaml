env: CartPole-v1
agent: ppo
steps: 50000
