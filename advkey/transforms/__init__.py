"""Keyed transforms: what a member does to an image before its network sees it."""

from advkey.registry import Registry

TRANSFORMS = Registry(
    "transform",
    {
        "none": "advkey.transforms.base:Unchanged",
        "injection": "advkey.transforms.injection:Injection",
        "subspace": "advkey.transforms.subspace:SubspaceOperator",
        "block-shuffle": "advkey.transforms.blocks:BlockShuffle",
        "block-flip": "advkey.transforms.blocks:BlockFlip",
        "block-substitute": "advkey.transforms.blocks:BlockSubstitute",
    },
)
LINEAR_TRANSFORMS = {"none", "subspace", "block-shuffle", "block-flip"}
