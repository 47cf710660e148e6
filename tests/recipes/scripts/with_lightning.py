import argparse

import lightning
import torch
import truth


class Line(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.layer = lr, torch.nn.Linear(1, 1)

    def training_step(self, batch, _):
        self.log("train_loss", loss := (self.layer(batch) - 3 * batch).square().mean())
        return loss

    def validation_step(self, batch, _):
        self.log("val_loss", loss := (self.layer(batch) - 3 * batch).square().mean(), prog_bar=True)
        if not self.trainer.sanity_checking:
            truth.note(self.current_epoch + 1, loss.item())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
lightning.seed_everything(0)
data = torch.utils.data.DataLoader(torch.linspace(-1, 1, 16)[:, None], batch_size=16)
logger = lightning.pytorch.loggers.WandbLogger()
lightning.Trainer(max_epochs=6, logger=logger, enable_checkpointing=False).fit(
    Line(parser.parse_args().lr), data, data
)
