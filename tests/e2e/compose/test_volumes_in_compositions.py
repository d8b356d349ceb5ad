"""A workload with an ext2 volume, which the sandboxes that join it cannot share."""

from tests.support.compositions import Project, redis
from tests.support.identity import Identity
from tests.support.volumes import assert_clean, make_image, volume_mount


def test_a_volume_outlasts_restarts_and_is_closed_to_joined_commands(project: Project, identity: Identity) -> None:
    image = make_image(project.folder / "data.img", identity)
    command = ["redis-server", "--appendonly", "yes"]
    project.up(cache=redis(command=command, workdir="/data/redis", filesystem=[volume_mount("/data", image)]))
    assert project.run("exec", "cache", "redis-cli", "set", "key", "kept").output == "OK\n"
    refused = project.run("exec", "--separate", "cache", "ls", "/data")
    assert refused.status != 0
    assert "/data is on an ext2 volume, which only the workload can use" in refused.stderr
    assert project.run("restart", "cache").status == 0
    assert project.run("exec", "cache", "redis-cli", "get", "key").output == "kept\n"
    assert project.run("down").status == 0
    assert_clean(image)
