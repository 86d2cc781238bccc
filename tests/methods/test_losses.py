from math import exp, log

import pytest
import torch

from histoloop.methods.networks.losses import contrastive_loss, labelled_loss, unlabelled_loss


def logits(*probabilities):
    return torch.tensor(probabilities).log().requires_grad_()


def test_the_labelled_loss_is_cross_entropy_over_labelled_pixels_alone():
    pixels = logits([0.8, 0.2], [0.5, 0.5], [0.1, 0.9])
    loss = labelled_loss(pixels.T[None, :, None], torch.tensor([[[0, 1, 255]]]))
    assert loss.item() == pytest.approx(-(log(0.8) + log(0.5)) / 2)
    loss.backward()
    assert pixels.grad.any(dim=1).tolist() == [True, True, False]


def test_a_picture_with_no_labels_costs_nothing():
    assert labelled_loss(logits([0.8, 0.2]), torch.tensor([255])).item() == 0


@pytest.mark.parametrize(
    ("threshold", "expected", "taught"),
    [
        (0.95, -(log(0.5) + log(0.25)) / 3, [True, False, True]),
        (0.9, -(log(0.5) + log(0.1) + log(0.25)) / 3, [True, True, True]),
        (1, 0, [False, False, False]),
    ],
)
def test_only_patches_past_the_threshold_teach_their_strong_views(threshold, expected, taught):
    weak = logits([0.96, 0.04], [0.94, 0.06], [0.01, 0.99])
    strong = logits([0.5, 0.5], [0.1, 0.9], [0.75, 0.25])
    loss = unlabelled_loss(weak, strong, threshold)
    assert loss.item() == pytest.approx(expected)
    loss.backward()
    assert strong.grad.any(dim=1).tolist() == taught
    assert weak.grad is None


def test_the_contrastive_loss_is_nt_xent():
    # Partners have cosine 0.6. The others have 0 and 0.8 for two rows, 0.8 and 0.96 for two.
    embeddings = torch.tensor([[2.0, 0], [0, 1], [0.6, 0.8], [4, 3]])
    rows = [-log(exp(1.2) / (exp(1.2) + exp(2 * a) + exp(1.6))) for a in (0, 0.96)]
    assert contrastive_loss(embeddings, 0.5).item() == pytest.approx(sum(rows) / 2)
