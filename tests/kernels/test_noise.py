"""Keyed noise: the kernel, the stream behind it, and its distribution."""

import hmac

import numpy as np
import pytest
import torch
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy.stats import chi2, norm

from advkey import kernels
from advkey.kernels import reference
from advkey.models.noise import NoisyCopies, last_words, sampler_error


def levels(copies):
    return (copies * 255).round().long()


@pytest.mark.parametrize("sigma", [0.01, 0.25, 4.0])
def test_c_is_the_reference_at_every_edge(each_c_setting, random_bytes, sigma):
    table = last_words(sigma)
    edges = np.concatenate([table, table + np.uint32(1), table - np.uint32(1)])
    words = np.random.default_rng(0).permuted(np.tile(edges, (3, 5, 1)), axis=2)
    images = random_bytes(3, len(edges))
    assert torch.equal(
        kernels.add_noise(images, words, table), reference.add_noise(images, words, table)
    )


@pytest.mark.parametrize("table", [[], [5, 9], [2**32 - 1] * 2**16])
def test_c_refuses_a_table_that_it_could_run_off(each_c_setting, random_bytes, table):
    with pytest.raises(ValueError, match="last_words"):
        kernels.add_noise(
            random_bytes(1, 2), np.zeros((1, 1, 2), np.uint32), np.array(table, np.uint32)
        )


def test_known_copies(device):
    images = (torch.arange(12, dtype=torch.uint8) * 23).view(2, 1, 2, 3).to(device)
    copies = NoisyCopies(images, b"key", 0.5)
    found = torch.cat([copies.take([0, 1], 1), copies.take([0, 1], 1)], 1)
    assert levels(found).flatten(2).tolist() == [
        [[78, 277, -6, -12, 177, -28], [-117, 29, 206, -183, -75, 263]],
        [[124, 207, 206, 163, 262, 378], [58, 451, 116, 283, 101, 256]],
    ]
    assert (
        len(last_words(0.5)),
        int(last_words(0.5).sum(dtype=np.uint64)),
        int(last_words(0.5)[700]),
    ) == (1617, 3474628540847, 857171716)


def test_the_stream_is_aes_under_an_hmac_of_the_image(random_bytes):
    image = random_bytes(1, 3, 5, 7)
    cipher = Cipher(
        algorithms.AES(hmac.digest(b"key", image.numpy().tobytes(), "sha256")), modes.ECB()
    )
    blocks = cipher.encryptor().update(b"".join(count.to_bytes(16) for count in range(105)))
    uniform = (np.frombuffer(blocks, "<u4") + 0.5) / 2**32
    noise = levels(NoisyCopies(image, b"key", 0.25).take([0], 4)) - image
    assert noise.flatten().tolist() == np.rint(norm.ppf(uniform) * 255 * 0.25).tolist()


@pytest.mark.parametrize("sigma", [0.01, 0.12, 0.5, 4.0])
def test_the_stated_error_covers_the_whole_table(sigma):
    ours = np.diff(last_words(sigma).astype(np.int64), prepend=-1) / 2**32
    reach = (np.arange(len(ours) + 1) - len(ours) / 2) / (255 * sigma)
    distance = (np.abs(ours - np.diff(norm.cdf(reach))).sum() + 2 * norm.cdf(reach[0])) / 2
    assert distance <= sampler_error(sigma) < 2e-6 * sigma + 1e-9 and reach[-1] > 6


def test_the_noise_is_gaussian_into_its_tails_and_never_clipped():
    image = torch.full((1, 1, 100, 100), 255, dtype=torch.uint8)
    copies = NoisyCopies(image, b"key", 0.5)
    edges = (
        np.array([-5, -4.5, -4, -3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 4.5, 5]) * 127.5 // 1 + 0.5
    )
    counts = np.zeros(len(edges) + 1)
    for _ in range(30):
        noise = (levels(copies.take([0], 100)) - 255).view(100, -1)
        counts += (
            torch.bucketize(noise, torch.tensor(edges))
            .flatten()
            .bincount(minlength=len(counts))
            .numpy()
        )
    expected = np.diff([0, *norm.cdf(edges / 127.5), 1]) * counts.sum()
    assert chi2.sf(((counts - expected) ** 2 / expected).sum(), len(edges)) > 0.001
    assert counts[0] and counts[-1]
    assert (torch.corrcoef(noise.float()) - torch.eye(100)).abs().max() < 0.05


def test_another_key_or_one_level_gives_unrelated_noise(random_bytes):
    images = random_bytes(1, 1, 50, 50).repeat(2, 1, 1, 1)
    images[1, 0, 0, 0] ^= 1
    copies = torch.cat([NoisyCopies(images, key, 0.5).take([0, 1], 1) for key in (b"a", b"b")])
    noise = (copies[:, 0] - images.repeat(2, 1, 1, 1) / 255).flatten(1)
    assert (torch.corrcoef(noise) - torch.eye(4)).abs().max() < 0.1
