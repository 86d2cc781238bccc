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
    assert len({view.tobytes() for view in views}) == len(views)
    assert 10 < sum((view == view[..., :1]).all() for view in views) < 35
