env: CartPole-v1
agent:
  name: munchausen.py:Munchausen
  alpha: 0.9
  temperature: 0.03
steps: 30000
