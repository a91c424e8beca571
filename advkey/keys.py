"""The master key, its sub-keys, and the stream from which every keyed choice is drawn."""

import hashlib
import hmac
import math
import secrets
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from advkey.errors import AdvkeyError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

KEY_BITS = (128, 192, 256)
_DERIVATION_VERSION = "advkey/1"


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if self.bits not in KEY_BITS:
            raise AdvkeyError(f"A key has 128, 192 or 256 bits, not {self.bits}.")

    @classmethod
    def generate(cls, bits: int) -> Key:
        return cls(secrets.token_bytes(bits // 8))

    @classmethod
    def public(cls, label: str) -> Key:
        """A repeatable key that is no secret, such as an attacker's own."""
        return cls(hashlib.sha256(label.encode()).digest())

    @property
    def bits(self) -> int:
        return 8 * len(self.secret)

    @property
    def fingerprint(self) -> str:
        """Names the key in manifests and reports without revealing it."""
        return self.subkey("", "fingerprint", 0)[:8].hex()

    def subkey(self, context: str, purpose: str, member: int) -> bytes:
        # Length prefixes keep ("ab", "c") and ("a", "bc") apart.
        fields = (text.encode() for text in (_DERIVATION_VERSION, context, purpose, str(member)))
        message = b"".join(len(part).to_bytes(4, "big") + part for part in fields)
        return hmac.digest(self.secret, message, "sha256")


class KeyStream:
    """Secret draws that a sub-key fixes for good: the nth is SHAKE-256(sub-key ‖ n)."""

    def __init__(self, subkey: bytes) -> None:
        self._subkey = subkey
        self._draws = 0

    def bytes(self, count: int) -> bytes:
        """`count` uniform bytes."""
        self._draws += 1
        return hashlib.shake_256(self._subkey + self._draws.to_bytes(8, "big")).digest(count)

    def uniform(self, *shape: int) -> NDArray[np.float64]:
        """An array of that `shape`, of numbers strictly between 0 and 1."""
        import numpy as np

        words = np.frombuffer(self.bytes(8 * math.prod(shape)), ">u8").reshape(shape)
        return np.asarray(((words >> 12) + 0.5) / 2**52, np.float64)

    def normal(self, *shape: int) -> NDArray[np.float64]:
        """An array of that `shape`, of standard Gaussian draws."""
        import numpy as np

        radius = np.sqrt(-2 * np.log(self.uniform(*shape)))
        values: NDArray[np.float64] = radius * np.cos(2 * np.pi * self.uniform(*shape))
        return values

    def signs(self, *shape: int) -> NDArray[np.float32]:
        """An array of that `shape`, of fair draws of -1 and +1."""
        import numpy as np

        return np.where(self.uniform(*shape) < 0.5, 1, -1).astype(np.float32)

    def permutation(self, count: int) -> NDArray[np.int64]:
        """The numbers below `count`, in a uniform order."""
        return self.uniform(count).argsort(kind="stable").astype("int64")


ATTACKERS_KEY = Key.public("the attacker's own key")
