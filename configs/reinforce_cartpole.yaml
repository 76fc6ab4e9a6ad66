env: CartPole-v1
agent: reinforce
steps: 150000
