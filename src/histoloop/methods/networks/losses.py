"""The papers' losses."""

import torch
from torch import Tensor
from torch.nn import functional

from histoloop.methods.networks.regions import NO_CLASS


def labelled_loss(logits: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    """Cross-entropy over the labelled patches or pixels alone."""
    targets = targets.to(logits.device).long()
    total = functional.cross_entropy(logits, targets, ignore_index=NO_CLASS, reduction="sum")
    return total if reduction == "sum" else total / (targets != NO_CLASS).sum().clamp(min=1)


def unlabelled_loss(weak_logits: Tensor, strong_logits: Tensor, threshold: float) -> Tensor:
    """FixMatch: a strong view should get its weak view's class, where that class is confident.

    The mean is over all patches, so the loss grows as more of them pass the threshold.
    """
    confidence, guess = weak_logits.detach().softmax(dim=1).max(dim=1)
    each = functional.cross_entropy(strong_logits, guess, reduction="none")
    return (each * (confidence >= threshold)).mean()


def contrastive_loss(embeddings: Tensor, temperature: float) -> Tensor:
    """SimCLR's NT-Xent. The second half of the rows are other views of the first half."""
    unit, count = functional.normalize(embeddings, dim=1), len(embeddings)
    itself = torch.eye(count, dtype=torch.bool, device=unit.device)
    likeness = ((unit @ unit.T).float() / temperature).masked_fill(itself, -torch.inf)
    partners = torch.arange(count, device=unit.device).roll(count // 2)
    return functional.cross_entropy(likeness, partners)
