"""ASR error correction: predicts the transcript, and optionally the dialogue acts, from N-best lists."""
