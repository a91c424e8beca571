"""Our attacks beside ART's and foolbox's, on one network. Everyone is judged on bytes."""

import math
import time

import pytest
import torch
from torch import nn

import advkey
from advkey.attacks.carlini_wagner import carlini_wagner
from advkey.attacks.constraints import constraint_for
from advkey.attacks.hopskipjump import HopSkipJump
from advkey.attacks.knowledge import KnowsKey, Oracle
from advkey.attacks.objective import Objective
from advkey.attacks.pgd import Pgd
from advkey.models.art_view import import_art
from advkey.store.artifact import Artifact
from advkey.threat import ThreatModel

foolbox = pytest.importorskip("foolbox")

STEPS = 100
PEER_ROUNDS = 15  # of HopSkipJump: about 4,500 queries an image. The peers take no budget.


class Counting(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network, self.seen = network, 0

    def forward(self, inputs):
        self.seen += len(inputs)
        return self.network(inputs.float())  # ART can hand over float64


class Arena:
    def __init__(self, source, device, count, path=None):
        self.path = path or advkey.train(
            advkey.encode_dataset(source, defense="plain"), arch="lenet", epochs=2
        )
        self.victim = advkey.load(self.path, device=device, trust_code=True).ensemble
        self.data = Artifact.open(Artifact.open(self.path).input_path("dataset")).tensors()
        self.clean = self.data["test.images"][:count].to(device)
        self.inputs, self.labels = self.clean / 255, self.victim.predict(self.clean)
        self.network = Counting(self.victim.scorers[0].trunk).eval()  # the same optimised one
        self.fool = foolbox.PyTorchModel(self.network, bounds=(0, 1), device=device)
        self.evasion = import_art().attacks.evasion
        self.art = import_art().estimators.classification.PyTorchClassifier(
            self.network,
            nn.CrossEntropyLoss(),
            self.clean.shape[1:],
            10,
            clip_values=(0, 1),
            device_type="cpu" if device == "cpu" else "gpu",
        )

    def keep(self, rows):
        self.clean, self.inputs, self.labels = (
            self.clean[rows],
            self.inputs[rows],
            self.labels[rows],
        )

    def ours(self, attack, budget, queries=0):
        train = self.data["train.images"], self.data["train.labels"]
        oracle = Oracle(self.victim.predict, self.clean, queries)
        knows = KnowsKey(*train, 10, None, None, oracle, *[None] * 4, lambda: self.victim)
        return attack(knows, budget, self.clean, self.labels).images / 255

    def run(self, race, case, contenders, targets=None):
        """Returns each one's wins, and median L2 with a failure counted as infinite."""
        results = {}
        works = {n: lambda n=n: results.update({n: contenders[n]()}) for n in contenders}
        race(case, works.pop("advkey"), works, len(self.clean), "images", rounds=1)
        scores = {}
        for name, result in results.items():
            images = (torch.as_tensor(result).to(self.clean.device) * 255).round().byte()
            answers = self.victim.predict(images)
            won = answers != self.labels if targets is None else answers == targets
            sizes = (images / 255 - self.inputs).flatten(1).norm(dim=1).where(won, math.inf)
            scores[name] = int(won.sum()), sizes.median().item()
            print(f"\n{case}, {name}: {won.sum()} wins, median L2 {sizes.median():.3f}", end="")
        return scores


@pytest.mark.parametrize(
    ("count", "eps", "resisting"),
    [(1, 25, True), (200, 25, True), (200, 25, False), (200, 76, False)],
)
def test_pgd(race, source, device, count, eps, resisting):
    """Untargeted PGD in L∞ against LeNet, up to 100 steps."""
    arena = Arena(source, device, 5 * count if resisting else count)
    race_pgd(race, arena, count, eps / 255, resisting)


def test_pgd_on_a_robust_model(race, device, imported):
    """The same against an imported network for digits, at its own ε."""
    path, eps = imported
    race_pgd(race, Arena(None, device, 400, path), 200, eps, resisting=True)


def race_pgd(race, arena, count, eps, resisting):
    fool = foolbox.attacks.LinfPGD(rel_stepsize=2.5 / STEPS, steps=STEPS)
    if resisting:
        found = fool.run(arena.fool, arena.inputs, arena.labels, epsilon=eps)
        arena.keep((arena.network(found).argmax(1) == arena.labels).nonzero()[:count, 0])
    art = arena.evasion.ProjectedGradientDescent(
        arena.art,
        eps=eps,
        eps_step=2.5 * eps / STEPS,
        max_iter=STEPS,
        num_random_init=1,
        batch_size=count,
        verbose=False,
    )
    contenders = {
        "advkey": lambda: arena.ours(Pgd(STEPS), ThreatModel("linf", eps)),
        "foolbox": lambda: fool.run(arena.fool, arena.inputs, arena.labels, epsilon=eps),
        "ART": lambda: art.generate(arena.inputs.cpu().numpy()),
    }
    scores = arena.run(race, f"{count} digits{' that resist' * resisting}, ε {eps:.2f}", contenders)
    assert scores["advkey"][0] >= max(wins for wins, _ in scores.values()) - count // 100


def test_cw(race, source, device):
    """Targeted CW-L2 against LeNet. Ours and foolbox's take 100 steps, and ART's 4 rounds of 10."""
    arena = Arena(source, device, 50)
    targets = (arena.labels + 1) % 10
    objective = Objective(arena.victim.relaxed_logits, arena.victim.rule, arena.clean, targets)
    ball = constraint_for(ThreatModel("l2", math.inf), arena.clean.shape[1:])
    fool = foolbox.attacks.L2CarliniWagnerAttack(1, STEPS, 0.2, initial_const=3, confidence=0.05)
    art = arena.evasion.CarliniL2Method(
        arena.art, 0.05, True, 0.1, 4, 10, initial_const=10, batch_size=50, verbose=False
    )
    wanted = foolbox.criteria.TargetedMisclassification(targets)
    contenders = {
        "advkey": lambda: carlini_wagner(objective, ball, STEPS) / 255,
        "foolbox": lambda: fool.run(arena.fool, arena.inputs, wanted),
        "ART": lambda: art.generate(arena.inputs.cpu().numpy(), targets.cpu().numpy()),
    }
    scores = arena.run(race, "50 digits", contenders, targets)
    assert min(scores, key=lambda name: scores[name][1]) == "advkey"


def test_hopskipjump(race, source, device):
    """HopSkipJump in L2 against LeNet. Ours gets two thirds of foolbox's queries."""
    arena = Arena(source, device, 20)
    train = arena.data["train.images"][:10_000].to(device)
    gaps = torch.cdist(arena.clean.flatten(1).float(), train.flatten(1).float())
    alike = arena.labels[:, None] == arena.victim.predict(train)
    starts = train[gaps.masked_fill(alike, math.inf).argmin(1)] / 255
    fool = foolbox.attacks.HopSkipJumpAttack(steps=PEER_ROUNDS)
    art = arena.evasion.HopSkipJump(arena.art, 256, max_iter=PEER_ROUNDS, verbose=False)
    fool.run(arena.fool, arena.inputs, arena.labels, starting_points=starts)
    queries = 2 * arena.network.seen // len(starts) // 3
    contenders = {
        "advkey": lambda: arena.ours(HopSkipJump(), ThreatModel("l2", math.inf), queries),
        "foolbox": lambda: fool.run(arena.fool, arena.inputs, arena.labels, starting_points=starts),
        "ART": lambda: art.generate(arena.inputs.cpu().numpy(), x_adv_init=starts.cpu().numpy()),
    }
    scores = arena.run(race, f"20 digits, {queries:,} queries", contenders)
    assert scores["advkey"][1] <= scores["foolbox"][1]  # the faster peer


def test_through_the_command_line(source, command):
    path = Arena(source, "cpu", 1).path
    for attack, samples in (("pgd", 200), ("cw-l2", 6), ("hopskipjump", 20)):
        level = ["--queries=2900"] if attack == "hopskipjump" else ["--knows=key"]
        started = time.perf_counter()
        command("attack", path, "--attack", attack, "--samples", samples, *level, "--force")
        print(f"\nadvkey attack, {attack}, {samples} images: {time.perf_counter() - started:.1f} s")
