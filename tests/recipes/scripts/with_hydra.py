import logging

import hydra
import truth
from hydra.core.config_store import ConfigStore

ConfigStore.instance().store("config", {"model": {"lr": 0.5, "norm": "unset"}})


@hydra.main(version_base=None, config_name="config")
def main(config):
    assert config.model.norm is None or config.model.norm.kind == "layer"
    for epoch in range(1, 7):
        loss = 1 / epoch + 0.001 / config.model.lr
        logging.getLogger(__name__).info("Epoch %d: loss=%s", epoch, loss)
        truth.note(epoch, loss)


main()
