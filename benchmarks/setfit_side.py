"""SetFit's side of benchmarks.fine_tuning, in a process of its own: TRAIN TEST RESULT ITERATIONS.

It starts from our default encoder, with the settings of its paper (Tunstall et al., 2022) as its library has them: one
epoch, batches of 16, a rate of 2e-5, the cosine loss and a logistic head. ITERATIONS is the number of like and of
unlike pairs for each row. The library's default of all pairs would be half a million for 770 rows.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments


def main(train_path: str, test_path: str, result_path: str, iterations: str) -> None:
    torch.set_num_threads(1)
    train = pd.read_parquet(train_path)
    test = pd.read_parquet(test_path)
    classes, labels = np.unique(train.label, return_inverse=True)
    model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, num_iterations=int(iterations), save_strategy="no", report_to="none")
        rows = Dataset.from_dict({"text": train.text.tolist(), "label": labels.tolist()})
        Trainer(model, arguments, train_dataset=rows).train()

    started = time.process_time()
    probabilities = model.predict_proba(test.text.tolist(), as_numpy=True)
    found = {
        "predict_seconds": time.process_time() - started,
        "error": float((classes[probabilities.argmax(axis=1)] != test.label).mean()),
        "confidence": float(probabilities.max(axis=1).mean()),
        "iterations": int(iterations),
    }
    Path(result_path).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
