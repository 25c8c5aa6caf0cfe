"""Trains yoyodyne's attentional LSTM with its defaults, and writes what it took. Runs in yoyodyne's Python.

python peer_yoyodyne.py TRAIN DEV FOLDER EPOCHS STEPS
"""

import json
import sys
import time
from pathlib import Path

from lightning.pytorch import Callback, Trainer, seed_everything
from yoyodyne import data, models


class Stopwatch(Callback):
    """Times the steps alone, without loading or validation."""

    def __init__(self):
        self.seconds = []

    def on_train_batch_start(self, *_):
        self.start = time.perf_counter()

    def on_train_batch_end(self, *_):
        self.seconds.append(time.perf_counter() - self.start)


def main(train, dev, folder, epochs, steps):
    """With STEPS of -1 it runs all the epochs."""
    seed_everything(0)
    pairs = data.DataModule(model_dir=folder, train=train, val=dev, target_sep=" ")
    model = models.SoftAttentionLSTMModel(
        source_encoder=models.modules.LSTMEncoder(),
        vocab_size=pairs.vocab_size,
        target_vocab_size=pairs.target_vocab_size,
    )
    stopwatch = Stopwatch()
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=int(epochs),
        max_steps=int(steps),
        num_sanity_val_steps=0,
        callbacks=[stopwatch],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(model, pairs)
    accuracy = trainer.callback_metrics.get("val_accuracy")
    found = {
        "seconds": stopwatch.seconds,
        "steps_per_epoch": trainer.num_training_batches,
        "word_error": None if accuracy is None else 1 - float(accuracy),
    }
    Path(folder, "peer.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
