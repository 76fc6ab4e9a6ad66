"""How a finished run compares with a random policy and, if it has not learned, the likely cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean, variance

import numpy as np

from rlcli.evaluation.playing import Actor, AgentActor, RandomActor, Scores
from rlcli.spaces import Spaces
from rlcli.state import State
from rlcli.store.metrics import Row
from rlcli.text import number
from rlcli.training.evaluator import Evaluator
from rlcli.training.hidden_state import Recorder

# Differences are judged in standard errors.
_CLEAR, _LIKELY = 3.0, 2.0
_ENOUGH_EPISODES = 4  # to judge a spread by
_EXTRA_PLAY = 0.1  # of the run's steps, at most, for telling the policy from a random one
_PROBE_EPISODES, _PROBE_STEPS = 5, 500
_RISE, _FALL = 0.2, 0.3  # of the gain over a random policy, to be worth a sentence
_HISTORY_STEPS, _HISTORY_EPISODE = 2000, 60  # of random play in all, and in one episode, to find hidden state
_COLLAPSED = 0.02  # of a uniform choice's entropy, or of a Box's half-width as a spread
_NO_CAUSE = "Try more steps or another agent, and check that the observation shows all that matters."


@dataclass(frozen=True)
class Diagnosis:
    random_return: float | None = None
    train_return: float | None = None  # with eval.env: the same policy on the training environment
    diagnosis: list[str] = field(default_factory=list)


def _lead(ahead: list[float], behind: list[float]) -> float:
    """How many standard errors the first mean is above the second. 0 if there is too little to say."""
    if min(len(ahead), len(behind)) < _ENOUGH_EPISODES:
        return 0.0
    gap, noise = fmean(ahead) - fmean(behind), math.sqrt(sum(variance(x) / len(x) for x in (ahead, behind)))
    return gap / noise if noise else math.copysign(math.inf, gap) if gap else 0.0


class _Probe(Actor):
    """Acts at random, from a stream of its own, and keeps what it sees."""

    def __init__(self, spaces: Spaces, stream: int) -> None:
        self.spaces, self._rng = spaces, np.random.default_rng(stream)
        self.seen: list[int] = []
        self.rewards: list[float] = []

    def act(self, observations: np.ndarray, masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self.seen.append(hash(observations.tobytes()))
        return self.spaces.actions.random(masks, self._rng)

    def end_episode(self, rewards: list[float], terminated: bool) -> None:
        self.rewards += rewards


def diagnose(evaluator: Evaluator, final: State, best: State, rows: list[Row]) -> Diagnosis:
    """`final` and `best` are evaluations, and `rows` the run's metrics."""
    run = evaluator.run
    if run.config.agent.prediction:
        return Diagnosis()
    policy, episodes = AgentActor(run.agent, final["actions"] == "sampled"), len(final["returns"])
    chance = evaluator.play(RandomActor(run.spaces), episodes, whole=True)
    scored = Scores(list(final["returns"]), list(final["lengths"]))
    is_solved = run.threshold is not None and scored.mean_return >= run.threshold
    random_return, train_return = chance.mean_return, None
    sentences: list[str] = []
    has_learned = is_solved or _beats(evaluator, policy, scored, chance)
    if run.envs.validates:
        trained, untrained = (
            evaluator.play(a, episodes, like_training=True) for a in (policy, RandomActor(run.spaces))
        )
        train_return = trained.mean_return
        if _beats(evaluator, policy, trained, untrained, like_training=True):
            sentences += _overfitting(trained, untrained, scored, chance)
    if not (has_learned or sentences) and len(scored.returns) >= _ENOUGH_EPISODES:
        causes = [*_faults_of_the_environment(evaluator, rows)] or [
            *_hidden_state(evaluator, chance),
            *_collapse(evaluator),
            *_trend(final, best, random_return, rows),
        ]
        sentences = [
            f"It has not learned: it earns {number(scored.mean_return)}, which is not clearly above a random "
            f"policy's {number(chance.mean_return)}.",
            *(causes or [_NO_CAUSE]),
        ]
    elif not is_solved:
        sentences += _trend(final, best, random_return, [] if sentences else rows)
        if run.threshold is not None and len(scored.returns) >= _ENOUGH_EPISODES:
            sentences += _hidden_state(evaluator, chance)
    return Diagnosis(random_return, train_return, sentences)


def _beats(
    evaluator: Evaluator, policy: Actor, scored: Scores, chance: Scores, like_training: bool = False
) -> bool:
    """Adds further episodes to both while the answer is unclear and they are cheap."""
    allowance, batch = _EXTRA_PLAY * evaluator.run.agent.steps, 0
    while _lead(scored.returns, chance.returns) < _CLEAR and not evaluator.is_late:
        count = max(_ENOUGH_EPISODES, len(scored.returns))
        allowance -= count * (fmean(scored.lengths) + fmean(chance.lengths))
        if allowance < 0:
            break
        batch += 1
        for actor, scores in ((policy, scored), (RandomActor(policy.spaces), chance)):
            more = evaluator.play(actor, count, f"diagnosis {batch}", like_training)
            scores.returns += more.returns
            scores.lengths += more.lengths
    return _lead(scored.returns, chance.returns) >= _LIKELY


def _overfitting(trained: Scores, untrained: Scores, scored: Scores, chance: Scores) -> Iterator[str]:
    """By the gain over a random policy in each step, since the two may differ in level and length."""
    in_training, in_validation = (
        [(score - random.mean_return) / fmean(random.lengths) for score in policy.returns]
        for policy, random in ((trained, untrained), (scored, chance))
    )
    if _lead([gain / 2 for gain in in_training], in_validation) >= _LIKELY:
        yield (
            f"Training and validation have come apart: it earns {number(trained.mean_return)} where it "
            f"trained (random: {number(untrained.mean_return)}), but {number(scored.mean_return)} on "
            f"eval.env (random: {number(chance.mean_return)}). It has probably overfitted: train on more "
            "varied data, or use `--best`, fewer steps or a smaller network."
        )


def _faults_of_the_environment(evaluator: Evaluator, rows: list[Row]) -> Iterator[str]:
    one, other = probes = [_Probe(evaluator.run.spaces, stream) for stream in range(2)]
    for probe in probes:
        evaluator.play(probe, _PROBE_EPISODES, "probe", like_training=True, cap=_PROBE_STEPS)
    returns = {row["rollout/return"] for row in rows if "rollout/return" in row}
    if len({*one.rewards, *other.rewards}) == 1 and np.ptp([*returns] or [0]) <= 1e-9 * max(
        map(abs, [0, *returns])
    ):
        yield (
            f"The reward never varied from {number(one.rewards[0])}, so there was nothing to learn from. "
            "Check it, or reward progress towards the goal so that exploring finds some."
        )
    elif (one.seen, one.rewards) == (other.seen, other.rewards):
        yield (
            "Actions have no effect: other actions gave the same observations and rewards. Check that step "
            "uses its action."
        )
    if len({*one.seen, *other.seen}) == 1:
        yield (
            "The observation never changed, so the policy cannot tell one situation from another. Check what "
            "reset and step return."
        )


def _hidden_state(evaluator: Evaluator, chance: Scores) -> Iterator[str]:
    run, recorder = evaluator.run, Recorder(evaluator.run.spaces)
    steps = min(_HISTORY_STEPS, _EXTRA_PLAY * run.agent.steps)
    episodes = int(steps / min(_HISTORY_EPISODE, fmean(chance.lengths)))
    if run.agent.start_state(1).size or evaluator.is_late or not recorder.can_judge(episodes, steps):
        return
    evaluator.play(recorder, episodes, "history", like_training=True, cap=_HISTORY_EPISODE)
    if foretold := recorder.foretold_by_history():
        agent = "" if "memory" in run.config.agent.of_the_weights else "agent=ppo with "
        yield (
            f"One observation does not seem to be the whole state: earlier ones foretell the {foretold} far "
            f"better. Try {agent}agent.memory=64, or add what is hidden to the observation."
        )


def _collapse(evaluator: Evaluator) -> Iterator[str]:
    actions, loss = evaluator.run.spaces.actions, evaluator.run.agent.metrics.get("entropy_loss")
    floor = _COLLAPSED * float(np.log(actions.choices).sum())
    floor += actions.amounts * math.log(_COLLAPSED * math.sqrt(2 * math.pi * math.e))
    if loss is not None and -loss < floor:
        key = "entropy" if hasattr(evaluator.run.config.agent, "entropy") else "target_std"
        yield f"Its entropy collapsed, so it stopped exploring. Lower agent.lr, or raise agent.{key}."


def _trend(final: State, best: State, random_return: float, rows: list[Row]) -> Iterator[str]:
    fall = best["mean_return"] - final["mean_return"]
    if (
        fall > _FALL * (best["mean_return"] - random_return) > 0
        and _lead(best["returns"], final["returns"]) >= _CLEAR
    ):
        yield (
            f"The score fell from its best, {number(best['mean_return'])} at step {best['step']:,}. Use that "
            "policy with `--best`, or lower agent.lr."
        )
        return
    quarters: list[list[float]] = [[], [], [], []]
    for row in rows:
        if "rollout/return" in row:
            quarters[min(3, int(4 * row["step"] / final["step"]))].append(row["rollout/return"])
    *_, third, last = quarters
    if _lead(last, third) >= _CLEAR and fmean(last) - fmean(third) > _RISE * (fmean(last) - random_return):
        yield f"The score was still rising. Train further: resume it with steps={2 * final['step']}."
