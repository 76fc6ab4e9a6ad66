env: CartPole-v1
agent:
  name: ppo
  network:
    name: residual.py:Residual
    kwargs: {width: 64, blocks: 2}
steps: 20000
