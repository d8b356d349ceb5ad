"""What the tools that read policies make of `type: ext2`."""

from liteshield.compiler.live import obstacle
from liteshield.review.compare.filesystem import filesystem_changes, filesystem_gains
from tests.support.plans import plan_from


def with_volume(**settings):
    return plan_from(filesystem=[{"path": "/data", "type": "ext2", "source": "/srv/data.img", **settings}])


def gains(old, new):
    return str(list(filesystem_gains(old, new)))


def test_another_image_or_writing_to_one_widens():
    assert "writing the host's /srv/data.img" in gains(with_volume(), with_volume(mode="rw"))
    assert "reading the host's /srv/other.img" in gains(with_volume(), with_volume(source="/srv/other.img"))
    assert gains(with_volume(mode="rw"), with_volume()) == "[]"


def test_the_cache_is_a_change_that_does_not_widen():
    assert gains(with_volume(), with_volume(cache="1G")) == "[]"
    assert "`cache` of /data" in str(list(filesystem_changes(with_volume(), with_volume(cache="1G"))))


def test_changing_a_volumes_mode_takes_a_restart():
    writable = with_volume(mode="rw")
    assert obstacle(writable, writable, writable) is None
    assert obstacle(writable, writable, with_volume()) == "the volume at /data changes its mode"
