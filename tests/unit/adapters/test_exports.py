"""The package's lazy exports."""

import grovetune


def test_dir_lists_every_export():
    assert set(grovetune.__all__) <= set(dir(grovetune))
