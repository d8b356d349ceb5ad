"""What a recording makes of the paths that a workload uses."""

from liteshield.profile.record.files import FileUse
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.notes import Notes


def test_a_system_link_is_followed_afresh_once_the_workload_has_replaced_it(tmp_path):
    layout, link = HostLayout({}), tmp_path / "link"
    layout._base[str(tmp_path)] = "host"
    files = FileUse(layout, Notes())
    for name in ("old", "new"):
        link.unlink(missing_ok=True)
        link.symlink_to(name)
        files.change_name(str(link))
        assert [files.read(str(link)) for _ in range(2)] == [str(tmp_path / name)] * 2
