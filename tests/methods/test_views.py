import numpy as np
from making import noise_image

from histoloop.methods.networks.views import OPERATIONS, Policies, StrongViews, contrastive, weak

PICTURE = noise_image(32, 32) // 2 + 60
BATCH = np.stack([PICTURE] * 100)
TURNS = {np.rot90(p, k).tobytes() for p in (PICTURE, PICTURE[::-1]) for k in range(4)}


def test_weak_views_are_the_eight_flips_and_turns():
    assert {view.tobytes() for view in weak(BATCH, np.random.default_rng(0))} == TURNS


def test_every_strong_operation_but_the_identity_changes_the_picture():
    operations = np.array([[n, 0] for n in range(len(OPERATIONS))])
    policies, rng = Policies(operations, np.full_like(operations, 3)), np.random.default_rng(0)
    views = StrongViews(1).views(BATCH[: len(operations)], policies, rng, cutout=False)
    unchanged = [name for name, v in zip(OPERATIONS, views, strict=True) if v.tobytes() in TURNS]
    assert unchanged == ["identity"]


def test_ctaugment_gives_up_the_magnitudes_that_patches_do_not_survive():
    strong, rng = StrongViews(1), np.random.default_rng(0)
    assert set(strong.policies(500, rng).bins.ravel()) == set(range(17))
    probes = strong.policies(100_000, rng, probing=True)
    strong.learn(probes, (probes.bins < 12).all(axis=1).astype(float))
    assert set(strong.policies(500, rng).bins.ravel()) == set(range(12))
    assert set(strong.policies(500, rng, probing=True).bins.ravel()) == set(range(17))


def test_contrastive_views_all_differ_and_some_are_grey():
    views = contrastive(BATCH, np.random.default_rng(0))
    assert views.shape == BATCH.shape
    assert len({view.tobytes() for view in views}) == len(views)
    assert 10 < sum((view == view[..., :1]).all() for view in views) < 35


def test_contrastive_views_of_a_plain_picture_are_plain_and_near_its_hue():
    red = np.broadcast_to(np.uint8([150, 60, 60]), BATCH.shape).copy()
    views = contrastive(red, np.random.default_rng(0)).astype(float)
    assert np.ptp(views, axis=(1, 2)).max() < 0.1  # Nothing comes in from past the edges.
    r, g, b = views[:, 0, 0].T
    degrees = np.degrees(np.arctan2(np.sqrt(3) * (g - b), 2 * r - g - b))[r > g + 1]
    assert -37 < degrees.min() < -25
    assert 25 < degrees.max() < 37
