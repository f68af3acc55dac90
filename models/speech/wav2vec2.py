"""A CTC recogniser such as wav2vec2. It runs on torch, because CTranslate2 lacks the base model's group norm."""

import numpy as np
import torch
from transformers import AutoModelForCTC, AutoProcessor
from transformers.utils import logging

from ...data_contracts.dialogues import Hypothesis
from ...data_contracts.hub_revisions import get_pinned_revision
from .. import hardware
from .audio import SAMPLE_RATE

# Shorter input is zero-padded, because the convolutional feature encoder requires several frames.
_MIN_SAMPLE_COUNT = SAMPLE_RATE // 10


class Wav2Vec2:
    def __init__(self, model_name: str) -> None:
        logging.disable_progress_bar()
        logging.set_verbosity_error()
        revision = get_pinned_revision(model_name)
        self._processor = AutoProcessor.from_pretrained(model_name, revision=revision)
        model = AutoModelForCTC.from_pretrained(model_name, revision=revision)
        for module in model.modules():
            # Fold the weight normalization into the weights, or it is recomputed for every turn.
            if torch.nn.utils.parametrize.is_parametrized(module, "weight"):
                torch.nn.utils.parametrize.remove_parametrizations(module, "weight")
        self._model = model.to(hardware.get_device(), getattr(torch, hardware.detect_precision())).eval()

    @torch.inference_mode()
    def transcribe_segment(self, samples: np.ndarray, n_best: int) -> list[Hypothesis]:
        """Decode greedily, which yields one hypothesis regardless of `n_best`."""
        padded_samples = np.pad(samples, (0, max(0, _MIN_SAMPLE_COUNT - len(samples))))
        inputs = self._processor(padded_samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
        logits = self._model(inputs.to(self._model.device, self._model.dtype)).logits[0]
        log_probabilities, token_ids = logits.float().log_softmax(-1).max(-1)
        return [Hypothesis(self._processor.decode(token_ids).lower(), round(log_probabilities.sum().item(), 3))]
