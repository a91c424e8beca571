"""Keyed transforms: what a member does to an image before its network sees it."""

TRANSFORMS = {
    "none": "advkey.transforms.base:Unchanged",
    "injection": "advkey.transforms.injection:Injection",
    "subspace": "advkey.transforms.subspace:SubspaceOperator",
}
