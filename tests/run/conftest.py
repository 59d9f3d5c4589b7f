import pytest
from tests.support.lab import Lab


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    """Makes labs that share the Oracle's receipts, so that each task is proved once."""
    receipts = tmp_path_factory.mktemp("receipts")

    def create(root, **options):
        lab = Lab.create(root, **options)
        lab.results.mkdir(parents=True)
        (lab.results / "_oracle").symlink_to(receipts)
        return lab

    return create
