"""The queue of results that could not be stored."""

import pytest

import boxwise as bw
from boxwise.storage.unsaved import UnsavedResults


def raising(error):
    def save():
        raise error

    return save


@pytest.mark.parametrize(("error", "left"), [(bw.InputError("invalid"), 0), (ZeroDivisionError(), 1)])
def test_only_an_invalid_result_is_dropped_and_it_blocks_no_other(error, left):
    unsaved, saved = UnsavedResults(), []
    unsaved.keep(raising(error))
    unsaved.keep(lambda: saved.append("second"))
    unsaved.flush()
    assert (saved, len(unsaved)) == (["second"], left)


def test_a_storage_error_keeps_the_results_and_their_backups(tmp_path):
    unsaved, backup = UnsavedResults(), tmp_path / "backup"
    backup.touch()
    unsaved.keep(raising(bw.StorageError("the disk is full")), backup)
    unsaved.keep(lambda: pytest.fail("it was saved out of order"))
    with pytest.raises(bw.StorageError):
        unsaved.flush()
    assert (len(unsaved), backup.exists()) == (2, True)
