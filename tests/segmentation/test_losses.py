import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from fpt_plugin.segmentation import BatchDiceLoss, PriorCorrectedLoss


def make_batch(seed, class_count):
    generator = torch.Generator().manual_seed(seed)
    logits = torch.randn(2, class_count, 3, 4, generator=generator, dtype=torch.float64)
    labels = torch.randint(class_count + 1, (2, 3, 4), generator=generator)
    return logits, labels.masked_fill(labels == class_count, 255)


@pytest.mark.parametrize("correction", [0, 0.5, 1])
def test_the_optimal_logits_keep_the_uncorrected_part_of_the_weights(correction):
    labels = torch.tensor([0] * 8 + [1] * 2 + [255] * 3).view(1, 1, -1)
    loss = PriorCorrectedLoss([1.0, 9.0], correction)
    # The odds of class 1 are 1/4 in the data, and the weights multiply them by 9.
    optimum = torch.tensor([1, 9 ** (1 - correction) / 4]).log().requires_grad_()
    loss(optimum.view(1, 2, 1, 1).expand(1, 2, 1, 13), labels).backward()
    torch.testing.assert_close(optimum.grad, torch.zeros(2), atol=1e-6, rtol=0)


def test_the_cross_entropy_is_averaged_over_all_pixels():
    logits, labels = make_batch(0, 3)
    weights = torch.tensor([0.5, 1, 4], dtype=torch.float64)
    shifted = logits + 0.5 * weights.log()[:, None, None]
    expected = F.cross_entropy(shifted, labels, weights, ignore_index=255, reduction="sum") / 24
    actual = PriorCorrectedLoss(weights.tolist(), loss_weight=2)(logits, labels)
    torch.testing.assert_close(actual, 2 * expected)


@given(st.integers(0, 100), st.integers(2, 20))
def test_dice_is_the_mean_over_the_classes_present(seed, class_count):
    logits, labels = make_batch(seed, class_count)
    probabilities = logits.softmax(1).movedim(1, -1)[labels != 255]
    targets = labels[labels != 255]
    dice = [
        (2 * probabilities[targets == c, c].sum() + 1)
        / (probabilities[:, c].sum() + (targets == c).sum() + 1)
        for c in targets.unique()
    ]
    expected = 3 * (1 - torch.stack(dice).mean())
    torch.testing.assert_close(BatchDiceLoss(3)(logits, labels), expected)


@pytest.mark.parametrize("loss", [BatchDiceLoss(), PriorCorrectedLoss([1, 2])], ids=type)
@pytest.mark.parametrize("label, weight", [(255, None), (1, torch.zeros(1, 2, 2))])
def test_a_batch_without_a_counted_pixel_has_no_loss_or_gradient(loss, label, weight):
    logits = torch.randn(1, 2, 2, 2, requires_grad=True)
    (value := loss(logits, torch.full((1, 2, 2), label), weight)).backward()
    assert value == 0 and not logits.grad.any()


def test_dice_does_not_overflow_in_float16():
    labels = torch.zeros(1, 300, 300, dtype=torch.long)
    actual = BatchDiceLoss()(torch.zeros(1, 2, 300, 300, dtype=torch.float16), labels)
    assert float(actual) == pytest.approx(1 / 3, abs=1e-3)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: PriorCorrectedLoss([1, 0]), "positive"),
        (lambda: PriorCorrectedLoss([1, 2], correction=2), "from 0 to 1"),
        (lambda: PriorCorrectedLoss([1, 2])(*make_batch(0, 3)), "2 values for 3 classes"),
        (lambda: BatchDiceLoss()(*make_batch(0, 1)), "out_channels=1"),
    ],
)
def test_invalid_settings_are_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
