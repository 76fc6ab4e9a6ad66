"""The Python API: an environment from a function, and a callback that stops the run once it is solved."""

import gymnasium as gym

import rlcli


def heavy_cart() -> gym.Env:
    env = gym.make("CartPole-v1", max_episode_steps=200)
    env.unwrapped.gravity = 15.0  # type: ignore[attr-defined]
    return env


def is_solved(row: dict[str, float]) -> bool:
    return row.get("eval/mean_reward", 0) >= 195


if __name__ == "__main__":
    config = {"agent": "ppo", "steps": 100_000, "eval": {"every": 2000}}
    result = rlcli.train(config, env=heavy_cart, callback=is_solved)
    print(f"{result.status}, in {result.run}")
    print("mean return:", rlcli.evaluate(result, env=heavy_cart, episodes=20).mean_return)
    print("first action:", rlcli.load(result).act(heavy_cart().reset(seed=0)[0]))
