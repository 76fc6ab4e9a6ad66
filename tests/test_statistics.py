"""The statistics against SciPy's, and the verdict's error rate in simulation."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from rlcli.analysis.baselines import Played, contests
from rlcli.analysis.groups import Group
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.statistics import (
    Sample,
    holm,
    paired,
    pooled_p_value,
    seeds_needed,
    stratified_iqm,
    t_interval,
    welch,
)
from rlcli.analysis.tasks import Task
from rlcli.store.folder import RunRecord

RETURNS = {
    "normal": lambda random, shape: random.normal(300, 80, shape),
    "bimodal": lambda random, shape: random.normal(np.where(random.random(shape) < 0.5, 480, 100), 20),
    "capped": lambda random, shape: np.where(random.random(shape) < 0.7, 500, random.uniform(10, 500, shape)),
    "all or nothing": lambda random, shape: np.where(random.random(shape) < 0.5, 500.0, 9.0),
}


def winners(trials):
    """The real verdict on each trial, which holds a list of scores for each group."""
    record = RunRecord(status="finished")

    def group(index, scores):
        records = [record.model_copy(update={"mean_return": score}) for score in scores]
        return Group(
            str(index), [StoredRun(Path(), True, seed, {}, each, {}) for seed, each in enumerate(records)], []
        )

    return [Task("", [group(*each) for each in enumerate(trial)], "").verdict.winner for trial in trials]


@pytest.mark.parametrize("size", [2, 3, 4, 5, 10, 200, 10_001])
def test_t_interval_matches_scipy(size):
    values = np.random.default_rng(size).normal(-100, 30, size)
    expected = stats.t.interval(0.95, size - 1, values.mean(), stats.sem(values))
    assert t_interval(values) == pytest.approx(expected, rel=1e-10)


def test_t_interval_of_too_few_or_equal_values():
    assert t_interval([]) is None
    assert t_interval([3.0]) is None
    assert t_interval([0.1] * 3) == (0.1, 0.1)


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize(("sizes", "spread"), [((2, 2), 1), ((3, 10), 5), ((30, 7), 0.1), ((5, 5), 0)])
def test_welch_matches_scipy(sizes, spread):
    random = np.random.default_rng(0)
    a, b = random.normal(1, spread, sizes[0]), random.normal(0, 1, sizes[1])
    expected, actual = stats.ttest_ind(a, b, equal_var=False), welch(Sample.of(a), Sample.of(b))
    assert actual.p_value == pytest.approx(expected.pvalue, rel=1e-9)
    assert actual.interval == pytest.approx(tuple(expected.confidence_interval()), rel=1e-9)
    assert pooled_p_value(Sample.of(a), Sample.of(b)) == pytest.approx(stats.ttest_ind(a, b).pvalue, rel=1e-9)


@pytest.mark.parametrize("sizes", [(2, 2), (3, 3), (4, 4), (3, 5)])
def test_samples_that_never_vary_get_the_exact_permutation_test(sizes):
    a, b = [500.0] * sizes[0], [0.1] * sizes[1]
    expected = stats.permutation_test((a, b), lambda x, y, axis: x.mean(axis) - y.mean(axis))
    assert welch(Sample.of(a), Sample.of(b)).p_value == pytest.approx(expected.pvalue)
    assert welch(Sample.of(a), Sample.of(a)).p_value == 1


def test_holm_on_paper():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.7, 0.6]) == [1, 1]


@pytest.mark.parametrize(("gap", "variance"), [(0.5, 1), (1, 1), (2, 9)])
def test_the_seeds_needed_find_the_gap_four_times_in_five(gap, variance):
    size = seeds_needed(Sample(3, gap, variance), Sample(3, 0, 1))
    random = np.random.default_rng(0)
    a, b = random.normal(gap, variance**0.5, (size, 4000)), random.normal(0, 1, (size, 4000))
    assert np.mean(stats.ttest_ind(a, b, equal_var=False).pvalue < 0.05) == pytest.approx(0.8, abs=0.04)


def test_seeds_needed_at_the_extremes():
    assert seeds_needed(Sample(3, 1, 1), Sample(3, 1, 1)) is None
    assert seeds_needed(Sample(3, 1.001, 1), Sample(3, 1, 1)) is None
    assert seeds_needed(Sample(2, 500, 0), Sample(2, 9, 0)) == 4


def test_iqm_matches_scipy_and_resamples_within_strata():
    strata = list(np.random.default_rng(0).random((3, 7)))
    estimate, (low, high) = stratified_iqm(strata)
    assert estimate == pytest.approx(stats.trim_mean(np.concatenate(strata), 0.25))
    assert low < estimate < high
    assert stratified_iqm([np.zeros(4), np.ones(4)]) == (0.5, (0.5, 0.5))
    assert stratified_iqm([np.zeros(1), np.ones(3)])[1] is None


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("returns", RETURNS)
def test_a_false_winner_is_rare(returns, seeds):
    trials = RETURNS[returns](np.random.default_rng(seeds), (1000, 2, seeds)).tolist()
    false_winners = np.mean([winner is not None for winner in winners(trials)])
    assert false_winners <= 0.065  # 5%, and two standard errors of the simulation


@pytest.mark.parametrize("sizes", [(2, 2), (2, 10), (3, 10), (5, 30)])
@pytest.mark.parametrize("returns", RETURNS)
def test_a_false_winner_is_rare_on_few_seeds_against_many(returns, sizes):
    random = np.random.default_rng(sizes)
    trials = zip(*(RETURNS[returns](random, (1000, size)).tolist() for size in sizes), strict=True)
    assert np.mean([winner is not None for winner in winners(trials)]) <= 0.065


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_with_equal_counts_welchs_test_alone_decides(seeds):
    trials = np.random.default_rng(seeds).normal([[0], [3]], [[1], [3]], (200, 2, seeds))
    expected = stats.ttest_ind(trials[:, 0], trials[:, 1], axis=1, equal_var=False).pvalue < 0.05
    assert [winner is not None for winner in winners(trials.tolist())] == expected.tolist()


def test_a_false_winner_is_rare_among_many_groups():
    trials = RETURNS["normal"](np.random.default_rng(0), (300, 6, 5)).tolist()
    assert np.mean([winner is not None for winner in winners(trials)]) <= 0.05


def test_a_real_winner_is_found():
    trials = np.random.default_rng(0).normal([[0], [2]], 1, (200, 2, 10)).tolist()
    assert np.mean([winner == "1" for winner in winners(trials)]) > 0.95


# Each has a mean of 0, as has the baseline that it meets.
GAPS = {
    "normal": lambda random, shape: random.normal(0, 1, shape),
    "skewed": lambda random, shape: random.lognormal(0, 1, shape) - np.exp(0.5),
    "bimodal": lambda random, shape: random.normal(np.where(random.random(shape) < 0.7, 3, -7), 0.5),
    "rare loss": lambda random, shape: np.where(random.random(shape) < 0.9, 1.0, -9.0),
}


def share_decided(trials):
    """Of trials[trial, baseline, seed, episode], those in which some baseline is called better or worse."""
    level = Played("", 0, [0.0] * trials.shape[-1], 0, None, {})
    found = (contests([[(row, level) for row in gaps] for gaps in trial]) for trial in trials)
    return np.mean([any(contest.significant for contest in each) for each in found])


def test_one_policys_paired_test_matches_scipy():
    ours, theirs = np.random.default_rng(0).normal(0, 1, (2, 30))
    expected, actual = stats.ttest_rel(ours, theirs), paired((ours - theirs)[None])
    assert actual.p_value == pytest.approx(expected.pvalue)
    assert actual.interval == pytest.approx(tuple(expected.confidence_interval()))


def test_a_groups_paired_interval_is_over_seeds_and_shared_episodes_widen_it():
    by_seed = np.array([[1.0], [2.0], [4.0]])
    low, high = paired(np.tile(by_seed, 50)).interval
    assert (low, high) == pytest.approx(t_interval(by_seed))
    wider = paired(by_seed + np.tile([-20, 20], 25)).interval
    assert wider[0] < low and wider[1] > high


@pytest.mark.parametrize(("baselines", "episodes"), [(1, 10), (1, 30), (1, 100), (3, 100)])
@pytest.mark.parametrize("gaps", GAPS)
def test_a_false_winner_against_a_baseline_is_rare(gaps, baselines, episodes):
    assert share_decided(GAPS[gaps](np.random.default_rng(0), (400, baselines, 1, episodes))) <= 0.06


@pytest.mark.parametrize(("seeds", "of_seeds"), [(3, "normal"), (20, "bimodal"), (20, "skewed")])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_false_winner_is_rare_when_seeds_share_their_episodes(seeds, of_seeds, spread):
    random = np.random.default_rng(0)
    own, shared = GAPS[of_seeds](random, (400, 1, seeds, 1)), GAPS["skewed"](random, (400, 1, 1, 50))
    assert share_decided(spread * own + shared + random.normal(0, 0.1, (400, 1, seeds, 50))) <= 0.06


def test_a_true_lead_over_a_baseline_is_found():
    assert share_decided(np.random.default_rng(0).normal(0.4, 1, (200, 1, 1, 100))) > 0.85
