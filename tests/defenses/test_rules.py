import pytest
import torch

from advkey import REJECTED, AdvkeyError
from advkey.defenses.codes import choose_code, draw_codebook
from advkey.keys import KeyStream
from advkey.models.rules import DistanceRule, SumRule


def codebooks(members, classes, bits, weight):
    drawn = [draw_codebook(KeyStream(bytes([m])), classes, bits, weight) for m in range(members)]
    return torch.tensor(drawn)


def as_the_paper_says(logits, codes, tau, ties):
    """Section V-B.4, one image at a time."""
    answers = set()
    for outputs, codebook in zip(logits.sigmoid(), codes, strict=True):
        rounded = torch.where(outputs > 0.9, 1.0, torch.where(outputs < 0.1, 0.0, 0.5))
        distances = (rounded - codebook).abs().sum(1)
        tied = (distances == distances.min()).sum() > 1
        refused = distances.min() > tau or (tied and ties == "reject")
        answers.add(REJECTED if refused else int(distances.argmin()))
    return answers.pop() if len(answers) == 1 else REJECTED


@pytest.mark.parametrize("ties", ["reject", "first"])
@pytest.mark.parametrize("tau", [0, 0.5, 1, 3])
@pytest.mark.parametrize(
    ("members", "bits", "weight"), [(1, 5, 2), (3, 5, 2), (2, 12, 2), (2, 4, 0)]
)
def test_the_distance_rule_is_the_papers(members, bits, weight, tau, ties):
    torch.manual_seed(0)
    codes = codebooks(members, 10, bits, weight)
    labels = torch.randint(10, (200,))
    logits = (codes[:, labels] * 2 - 1) * 8 * torch.rand(200, 1) + 2 * torch.randn(
        members, 200, bits
    )
    expected = [as_the_paper_says(logits[:, n], codes, tau, ties) for n in range(200)]
    assert DistanceRule(codes, tau, ties).decide(logits).prediction.tolist() == expected
    assert len(set(expected)) > 5


def test_the_sum_rule_adds_probabilities_and_not_logits():
    logits = torch.tensor([[[30.0, 0]], [[0, 2]], [[0, 2]]])
    assert SumRule(torch.zeros(3, 2)).decide(logits).prediction.tolist() == [1]


def test_learnt_weights_discount_a_useless_member():
    torch.manual_seed(0)
    labels = torch.randint(4, (500,))
    logits = torch.stack([2 * torch.eye(4)[labels], 6 * torch.randn(500, 4)])
    rule = SumRule(torch.zeros(2, 4), "learnt")
    assert (rule.decide(logits).prediction == labels).float().mean() < 0.7
    rule.fit(logits, labels)
    assert (rule.decide(logits).prediction == labels).float().mean() > 0.99


@pytest.mark.parametrize(
    "rule", [SumRule(torch.zeros(1, 2)), DistanceRule(torch.eye(2)[None], 0, "reject")]
)
def test_calibration_rejects_the_asked_share(rule):
    strength = torch.linspace(0.1, 9, 200)
    logits = torch.stack([strength, -strength], 1)[None]
    rule.threshold = rule.calibrate(logits, 0.1)
    assert (rule.decide(logits).prediction == REJECTED).sum() == 19  # a new image: 20 in 201


@pytest.mark.parametrize(("images", "rate"), [(5, 0.0), (5, 0.02), (5, 0.4), (19, 0.05), (60, 0.1)])
def test_new_images_are_rejected_no_more_often_than_asked(images, rate):
    rule, generator = SumRule(torch.zeros(1, 2)), torch.Generator().manual_seed(0)
    # The margins are uniform, so a threshold is also the share of new images that it rejects.
    draws = torch.rand(2000, 1, images, 1, generator=generator) * torch.tensor([1, 0])
    rejected = sum(rule.calibrate(logits, rate) for logits in draws) / len(draws)
    assert rate - 1 / (images + 1) < rejected <= rate + 0.003


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ((10, None, None), (5, 2)),
        ((43, None, None), (8, 4)),
        ((10, 4, None), (4, 0)),
        ((100, None, 2), (15, 2)),
    ],
)
def test_default_codes(asked, expected):
    assert tuple(choose_code(*asked).values()) == expected


@pytest.mark.parametrize("asked", [(10, 4, 2), (10, 3, None), (10, 0, None), (10, None, 10**9)])
def test_a_code_with_no_room_is_refused(asked):
    with pytest.raises(AdvkeyError):
        choose_code(*asked)
