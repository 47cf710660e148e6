"""A Hugging Face Trainer script whose arguments and metrics come from its config."""

import random
import signal

import numpy as np
import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def forward(self, inputs, labels):
        logits = self.weight * inputs
        return {"loss": 1e-5 * (logits - labels).square().mean(), "logits": logits}


class Preempted(Exception):
    pass


class Preemption(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == self.step:
            signal.raise_signal(signal.SIGTERM)


def raise_preempted(*_):
    raise Preempted


def compute_metrics(prediction):
    generator = random.Random(float(prediction.predictions.sum()))
    return {
        "error": generator.random(),
        "float32": np.float32(generator.random()),
        "tensor": torch.tensor(generator.random()),
        "count": generator.randrange(10**6),
        "int64": np.int64(2**60 + generator.randrange(10**6)),
        "list": [generator.random(), generator.random()],
        "report": {"macro": {"f1": generator.random()}},
        "label": f"class {generator.randrange(10**6)}",
    }


def run(config):
    defaults = {"num_train_epochs": 3, "eval_strategy": "epoch", "save_strategy": "no"}
    defaults |= {"learning_rate": 0.6, "per_device_train_batch_size": 2, "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        ".", use_cpu=True, seed=config["seed"], **defaults | config["arguments"]
    )
    generator = random.Random(config["seed"])
    rows = [{"inputs": generator.random(), "labels": generator.random()} for _ in range(8)]
    # The training rows are identical, since their order after a resume is not under test.
    trainer = transformers.Trainer(
        Model(), arguments, train_dataset=rows[:1] * 8, compute_metrics=compute_metrics,
        eval_dataset={"a": rows[:4], "b": rows[4:]} if config.get("two_datasets") else rows,
        callbacks=[Preemption(config.get("sigterm_step"))],
    )  # fmt: skip
    if config.get("baseline"):
        trainer.evaluate()
    history = list(trainer.state.log_history)
    previous = signal.signal(signal.SIGTERM, raise_preempted)
    try:
        result = trainer.train(resume_from_checkpoint=get_last_checkpoint("."))
    except Preempted:
        return None
    finally:
        signal.signal(signal.SIGTERM, previous)
    if config.get("evaluates"):
        if config["evaluates"] == "preempted":
            signal.signal(signal.SIGTERM, lambda *_: None)
            signal.raise_signal(signal.SIGTERM)
            signal.signal(signal.SIGTERM, previous)
            return None
        metrics = trainer.evaluate()
        trainer.log_metrics("train", result.metrics)
        trainer.log_metrics("eval", {k: v for k, v in metrics.items() if isinstance(v, float)})
    return history + trainer.state.log_history
