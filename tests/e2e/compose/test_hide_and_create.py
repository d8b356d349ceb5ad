"""`hide` and `create` in a composition, where commands join the workload and overlays are the kernel's."""

from tests.support.compositions import Project, idle
from tests.support.runner import Runner


def test_a_command_finds_the_new_folder_and_no_hidden_file(project: Project, native: Runner) -> None:
    source = project.folder / "src"
    assert native.shell(f"mkdir {source}; cd {source}; touch .env a.pem notes; mkfifo pipe").output == ""
    data = {"path": "/data", "type": "host", "source": "new/data", "mode": "rw", "create": True}
    again = {"path": "/again", "type": "host", "source": "src"}
    overlay = {"path": "/app", "type": "overlay", "source": "src", "hide": [".env"]}
    project.up(only=idle(filesystem=[data, again, overlay]))
    script = "touch /data/made; echo $(ls -A /app) / $(ls -A /again); echo hello >/app/pipe & cat /app/pipe"
    assert (
        project.run("exec", "only", "--", "sh", "-c", script).output == "a.pem notes pipe / a.pem notes pipe\nhello\n"
    )
    assert (project.folder / "new/data/made").exists()

    project.write(only=idle(filesystem=[data, again, {**overlay, "hide": [".env", "*.pem"]}]))
    project.succeed("reload")
    assert project.run("exec", "only", "--", "ls", "-A", "/app").output == "notes\npipe\n"
