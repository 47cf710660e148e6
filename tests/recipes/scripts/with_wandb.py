import truth
import wandb

wandb.login()
with wandb.init(project="recipes", config={"lr": 0.5, "epochs": 6}) as run:
    for epoch in range(1, run.config.epochs + 1):
        wandb.log({"train/loss": 1.0})
        wandb.log({"val/loss": (loss := 1 / epoch + 0.001 / run.config.lr)})
        truth.note(epoch, loss)
