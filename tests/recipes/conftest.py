import pytest
from driving import Host


@pytest.fixture(scope="session", autouse=True)
def offline_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("KERAS_BACKEND", "torch")
        patch.setenv("HF_HUB_OFFLINE", "1")
        for name in ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_MODE", "NETRC"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("host"))
    yield host
    host.runner.close()
