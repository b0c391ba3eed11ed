from itertools import cycle

import pytest

from rl2mcu.host.learning.selection import Candidate, PolicyTest, Score, Selection

WHOLE, SHORT = 20.0, 5.0
FALL = (0.5, 0.6)


def winner(old, new, spare_seconds=1000, steadier=None):
    """Each gives the seconds that it stays up and its reward a second, start after start."""
    luck, selection = (
        {"old": cycle(old), "new": cycle(new)},
        Selection(WHOLE, SHORT, Candidate("old")),
    )

    def test(name, planned):
        lasts, reward = next(luck[name])
        seconds = min(lasts, planned)
        early = min(seconds, SHORT)
        start = PolicyTest(planned, seconds, early * reward, (seconds - early) * reward)
        selection.enter(name, start, spare_seconds, lambda *_: steadier)

    for name in ("old", "new"):
        test(name, WHOLE)
        while due := selection.due():
            test(due[0].policy, due[1])
    return selection.best.policy, selection.score(selection.best)


@pytest.mark.parametrize(
    ("old", "new", "best"),
    [
        ([(20, 0.9)], [(20, 0.95)], "new"),
        ([(20, 0.9)], [(20, 0.85)], "old"),
        ([FALL], [(20, 0.5)], "new"),
        ([(10.5, 0.8)], [(10.6, 0.6)], "old"),
        ([(10.5, 0.8)], [(12, 0.6)], "new"),
        ([(20, 0.9)], [(20, 0.99), FALL], "old"),
        ([(20, 0.9)], [(20, 0.99), (20, 0.99), FALL], "old"),
        ([(20, 0.99), FALL], [(20, 0.9)], "new"),
        ([(20, 0.99), (20, 0.99), FALL], [(20, 0.9)], "new"),
        ([(20, 0.99), (8, 0.99), (8, 0.99)], [(15, 0.9)], "new"),
        ([FALL, (20, 0.9), (20, 0.9)], [(20, 0.95), FALL, FALL], "old"),
    ],
)
def test_one_lucky_test_decides_nothing(old, new, best):
    assert winner(old, new)[0] == best


@pytest.mark.parametrize(
    ("old", "new", "steadier", "best"),
    [
        ([(20, 0.9)], [(20, 0.99)], "old", "old"),
        ([(20, 0.99)], [(20, 0.9)], "new", "new"),
        ([(20, 0.9)], [(20, 0.99), FALL], "new", "old"),
        ([(20, 0.99), FALL], [(20, 0.9)], "old", "new"),
    ],
)
def test_a_model_counts_before_the_reward_but_after_a_fall_on_the_rig(old, new, steadier, best):
    assert winner(old, new, steadier=steadier)[0] == best


def test_with_no_time_left_a_challenger_is_still_tested_again():
    assert winner([(20, 0.9)], [(20, 0.99), FALL], spare_seconds=0)[0] == "old"


@pytest.mark.parametrize("spare_seconds", [0, 1000])
def test_one_unlucky_fall_does_not_lose_the_only_policy_that_lasts(spare_seconds):
    assert winner([(5.5, 0.8)], [FALL, (20, 0.8)], spare_seconds)[0] == "new"


def test_the_score_is_that_of_a_whole_test_on_average():
    assert winner([FALL], [(20, 0.5)])[1] == Score(20, 0.5)
    _, score = winner([FALL], [(20, 0.5), (1, 0.5)])
    assert (score.seconds, score.reward) == pytest.approx((10.5, 0.5))


@pytest.mark.parametrize(
    ("old", "cut_short", "untrained", "best"),
    [
        (FALL, (10, 0.1), False, "new"),
        (FALL, (1, 0.9), False, "old"),
        (FALL, (1, 0.1), True, "new"),
        (FALL, (0.2, 0.9), True, "old"),
        ((20, 0.5), (10, 0.9), False, "old"),
        ((20, 0.5), (10, 0.9), True, "new"),
        ((20, 0.5), (10, 0.4), True, "old"),
        ((20, 0.5), (1, 0.9), True, "old"),
    ],
)
def test_a_test_that_is_cut_short_wins_only_where_luck_cannot_mislead(
    old, cut_short, untrained, best
):
    def tested(name, seconds, reward):
        early = min(seconds, SHORT)
        test = PolicyTest(WHOLE, seconds, early * reward, (seconds - early) * reward)
        return Candidate(name, [test])

    selection = Selection(WHOLE, SHORT, tested("old", *old))
    selection.conclude(tested("new", *cut_short), untrained)
    assert selection.best.policy == best
