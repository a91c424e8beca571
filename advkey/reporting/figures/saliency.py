"""Zhu's Figure 4: which pixels a member's answer rests on, seen through the injection."""

from matplotlib.figure import Figure
from torch import Tensor

from advkey.audit.sampling import audit_order
from advkey.devices import seeded
from advkey.errors import AdvkeyError
from advkey.models.ensemble import Ensemble
from advkey.models.model import load
from advkey.reporting.figures.source import Source, sheet

_IMAGES = 6
_STEPS = 16
_NOISE_DRAWS = 5
_NOISE = 0.1  # as a share of the encoding's deviation
_SHADES = 15


def draw(source: Source) -> Figure:
    # The weights mean nothing under any other key, so this figure alone takes the real one.
    model = load(
        source.artifact.path,
        source.key,
        device=source.device,
        members=1,
        trust_code=source.trust_code,
    )
    if model.members[0].table is None:
        raise AdvkeyError("--figure saliency needs a model that uses the injection.")
    images, labels = source.test_split()
    samples = audit_order(labels)[:_IMAGES]
    originals, maps = [], []
    for image, label in zip(images[samples], labels[samples].tolist(), strict=True):
        originals.append((model.classes[label], image / 255))
        maps.append(("", 1 - saliency(model.ensemble, image, label)))
    return sheet("Saliency through the injection: darker pixels matter more", [originals, maps])


def saliency(ensemble: Ensemble, image: Tensor, label: int) -> Tensor:
    """Integrated gradients in a noise tunnel for the first member, as 1×H×W on the 0–1 scale."""
    try:
        from captum.attr import IntegratedGradients, NoiseTunnel
    except ImportError as error:
        raise AdvkeyError("Saliency needs captum: pip install 'advkey[figures]'.") from error

    scorer = ensemble.scorers[0]

    def class_scores(encoding: Tensor) -> Tensor:
        return ensemble.rule.class_scores(scorer.from_encoding(encoding)[None])

    images = image[None].to(ensemble.device)
    encoding = scorer.encode(images)
    # From a black image, a black background would count for nothing whatever the network did.
    average = scorer.rows.mean(0).repeat(len(image))
    with seeded("saliency"):
        attributions = NoiseTunnel(IntegratedGradients(class_scores)).attribute(
            encoding,
            nt_samples=_NOISE_DRAWS,
            nt_samples_batch_size=1,
            stdevs=_NOISE * float(scorer.rows.std()),
            baselines=average[None, :, None, None].expand_as(encoding),
            target=label,
            n_steps=_STEPS,
            internal_batch_size=ensemble.batch_size(images),
        )
    # One unsigned shade a pixel says next to nothing of a table's row.
    weight: Tensor = attributions.abs().sum(1)
    darkest = weight.quantile(0.99).clamp(min=1e-12)
    return (weight / darkest).clamp(max=1).mul(_SHADES).round() / _SHADES
