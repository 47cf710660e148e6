"""A Lightning script whose hooks, schedule and printing come from its config."""

import csv
import os
import random
import signal
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.trainer.connectors.logger_connector.fx_validator import _FxValidator
from lightning.pytorch.utilities.exceptions import SIGTERMException

MODES = {"step": (True, False), "epoch": (False, True), "both": (True, True)}
STEP_HOOKS = ("training_step", "validation_step", "test_step")


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, *_):
        return self.weight.sum()

    def validation_step(self, *_):
        pass

    def test_step(self, *_):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def list_names():
    """Every way to log that this release allows, as OWNER-HOOK-MODE."""
    return [
        f"{owner}-{hook}-{mode}"
        for owner, base in (("module", Model), ("callback", lightning.Callback))
        for hook, options in _FxValidator.functions.items()
        if options and hasattr(base, hook)
        for mode, (on_step, on_epoch) in MODES.items()
        if on_step in options["allowed_on_step"] and on_epoch in options["allowed_on_epoch"]
    ]


def create_logging_class(base, owner, names, config, fold):
    def create_hook(hook):
        def log_values(self, *arguments, **keywords):
            module = self if owner == "module" else arguments[1]
            trainer = module.trainer
            batch = arguments[1:] if hook in STEP_HOOKS else ()
            for name in (name for name in names if name.startswith(f"{owner}-{hook}-")):
                key = (config["seed"], fold, name, trainer.state.fn, trainer.global_step, batch)
                value = random.Random(repr(key)).random()
                if name.endswith("assigned"):
                    trainer.callback_metrics[name] = torch.tensor(value)
                    trainer.logger.log_metrics(
                        {name: torch.tensor(value)}, step=trainer.global_step - 1
                    )
                    continue
                on_step, on_epoch = MODES[name.rpartition("-")[2]]
                module.log(
                    name, value, on_step=on_step, on_epoch=on_epoch, batch_size=1, prog_bar=True
                )
                if config.get("prints"):
                    print(f"\nepoch={trainer.current_epoch} {name}={value:.3f}")
            return getattr(base, hook)(self, *arguments, **keywords)

        return log_values

    hooks = {name.split("-")[1] for name in names if name.startswith(owner)}
    return type("Logging", (base,), {hook: create_hook(hook) for hook in hooks})


class Preemption(lightning.Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == self.step:
            signal.raise_signal(signal.SIGTERM)


def fit_fold(config, names, fold):
    logger = CSVLogger(".", name=f"fold-{fold}", flush_logs_every_n_steps=10**6)
    checkpoint = ModelCheckpoint(
        f"fold-{fold}",
        monitor=config.get("monitor"),
        save_last=True,
        **config.get("checkpoint", {}),
    )
    callback = create_logging_class(lightning.Callback, "callback", names, config, fold)()
    model = create_logging_class(Model, "module", names, config, fold)()
    options = {"accelerator": "cpu", "logger": logger, "enable_model_summary": False}
    options |= {"enable_progress_bar": config.get("bar", False), "log_every_n_steps": 1}
    callbacks = [callback, checkpoint, Preemption(config.get("sigterm_step"))]
    trainer = lightning.Trainer(
        callbacks=callbacks, **{"max_epochs": 3, **options, **config.get("trainer", {})}
    )
    data = torch.utils.data.DataLoader(torch.ones(4, 1))
    validation_data = [torch.utils.data.DataLoader(torch.ones(2, 1))] * config.get("loaders", 1)
    if config.get("baseline"):
        trainer.validate(model, validation_data)
    saved = sorted(Path(f"fold-{fold}").glob("epoch*.ckpt"), key=os.path.getmtime)
    trainer.fit(model, data, validation_data, ckpt_path=saved[-1] if saved else None)
    best = checkpoint.best_model_score
    if config.get("sigterm_step") == "after_fit":
        raise SIGTERMException
    if config.get("new_trainer"):
        trainer = lightning.Trainer(callbacks=[callback], enable_checkpointing=False, **options)
    for method in config.get("after_fit", ()):
        getattr(trainer, method)(model, validation_data, ckpt_path=config.get("ckpt_path"))
    with open(logger.experiment.metrics_file_path) as file:
        rows = [{k: float(v) for k, v in row.items() if v} for row in csv.DictReader(file)]
    return {"rows": rows, "best": best, "last": trainer.callback_metrics.get(config.get("monitor"))}


def run(config):
    names, folds = config.get("names") or list_names(), []
    if config.get("lists_names"):
        return names
    try:
        for fold in range(config.get("fold_count", 1)):
            folds.append(fit_fold(config, names, fold))
            if config.get("mean"):
                print(f"fold {fold}: {names[0]}={folds[-1][config['fold_score']]:.4f}")
    except SIGTERMException:  # a SystemExit with code 0, which would cost the host its imports
        if config.get("exits"):
            raise
        handler = signal.signal(signal.SIGTERM, lambda *_: None)
        if config["sigterm_step"] == "after_fit":
            signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, handler)
        return None
    if config.get("mean"):
        mean = sum(float(fold[config["fold_score"]]) for fold in folds) / len(folds)
        if config["mean"] == "print":
            print(f"{names[0]}={mean}")
        else:
            import wandb

            wandb.init(mode="disabled").log({names[0]: mean})
    return folds
