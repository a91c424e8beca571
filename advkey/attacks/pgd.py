"""ART's untargeted PGD (Madry et al., 2018), climbing towards an accepted wrong answer."""

from torch import Tensor, nn

from advkey.attacks.art_bridge import (
    ART_NORMS,
    art_eps,
    batch_by_batch,
    from_art,
    to_art,
    wrong_progress,
)
from advkey.attacks.each_target import steps_for
from advkey.attacks.knowledge import Knowledge
from advkey.attacks.task import Attempts, Task
from advkey.defenses.art_view import EnsembleView, art_estimator, import_art
from advkey.defenses.ensemble import Ensemble
from advkey.search.pgd import PATH_LENGTH


def attack(knows: Knowledge, task: Task) -> Attempts:
    proxy, eps = knows.proxy(), art_eps(task.ball)
    steps = steps_for(task)
    pgd = import_art().attacks.evasion.ProjectedGradientDescentPyTorch(
        art_estimator(_Logits(proxy), _WrongProgress(proxy), task.images.shape[1:], knows.classes),
        norm=ART_NORMS[task.ball.budget.norm],
        eps=eps,
        eps_step=PATH_LENGTH * eps / steps,
        max_iter=steps,
        num_random_init=1,
        batch_size=proxy.batch_size(task.images),
        verbose=False,
    )

    def run(clean: Tensor, labels: Tensor) -> Tensor:
        one_hot = nn.functional.one_hot(labels, knows.classes).cpu().numpy()
        return from_art(pgd.generate(to_art(clean), one_hot), clean, task.ball)

    return batch_by_batch(proxy, task, run)


class _Logits(EnsembleView):
    """The members' logits side by side, for `_WrongProgress` to take apart again."""

    def scores(self, inputs: Tensor) -> Tensor:
        logits = self.ensemble.relaxed_logits(inputs).transpose(0, 1).flatten(1)
        return logits + 0 * inputs.sum()  # ART fails if a transform gives no gradient at all


class _WrongProgress(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.ensemble = ensemble

    def forward(self, outputs: Tensor, one_hot: Tensor) -> Tensor:
        device, members = self.ensemble.device, len(self.ensemble.scorers)
        logits = outputs.to(device).unflatten(1, (members, -1)).transpose(0, 1)
        return wrong_progress(self.ensemble.rule, logits, one_hot.argmax(1).to(device)).sum()
