from itertools import count

import pytest

from emotion_core.storage.cache import PathCache, invalidate_caches_under


def test_entries_reload_after_a_new_stamp_an_eviction_or_an_invalidation(tmp_path):
    cache, counter = PathCache(2), count()

    def get_value(name, stamp=0):
        return cache.get(tmp_path / name, stamp, lambda: next(counter))

    assert [get_value("a"), get_value("a"), get_value("a", 1), get_value("b")] == [0, 0, 1, 2]
    assert [get_value("a", 1), get_value("c")] == [1, 3]
    invalidate_caches_under(tmp_path / "c")
    assert [get_value("a", 1), get_value("c"), get_value("b")] == [1, 4, 5]


def test_a_failed_load_is_not_cached(tmp_path):
    cache = PathCache(1)
    with pytest.raises(ZeroDivisionError):
        cache.get(tmp_path, 0, lambda: 1 / 0)
    assert cache.get(tmp_path, 0, lambda: 7) == 7
