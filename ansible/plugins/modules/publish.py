import os
import pwd
import shutil
from pathlib import Path

from ..module_utils.installation import move
from ..module_utils.layout import Release
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: publish
short_description: Store a staged release
description: [It gets the next number. Releases that failed earlier make way for it.]
author: The LiteShield project
extends_documentation_fragment: liteshield.fleet.composition
options:
  stage: {description: The folder that the stage module left., type: path, required: true}
  user: {description: The user of the service., type: str, required: true}
"""


def publish(step: Step) -> Result:
    layout, stage = step.layout, Path(step.params["stage"])
    staged, releases, current = Release(stage / "release"), layout.releases(), layout.current()
    new = layout.release(releases[-1].number + 1 if releases else 1)
    if step.check_mode:
        return {"changed": True, "release": new.number}

    layout.installations.mkdir(parents=True, exist_ok=True)
    if (stage / "installation").exists():
        installation = layout.command(staged).parents[1]
        shutil.rmtree(installation, ignore_errors=True)
        move(stage / "installation", installation)
    _hand_over(staged, pwd.getpwnam(step.params["user"]))
    new.path.parent.mkdir(parents=True, exist_ok=True)
    run("sync", "--file-system", stage, failure="cannot write the release to disk")
    staged.path.rename(new.path)

    if new.record()["mode"] == "audit" and current and current.record()["mode"] != "audit":
        # An audit begins, and the last one's events have been dealt with.
        layout.audit.unlink(missing_ok=True)
    for release in releases:
        if not release.healthy and release != current:
            shutil.rmtree(release.path)
    return {"changed": True, "release": new.number}


def _hand_over(release: Release, user: pwd.struct_passwd) -> None:
    """The user may read the release, and change nothing in it. Only the user reads the secrets."""
    for secret in release.path.glob("secrets/*"):
        os.chown(secret, user.pw_uid, user.pw_gid)
    os.chown(release.path, 0, user.pw_gid)
    release.path.chmod(0o750)


if __name__ == "__main__":
    perform(publish, stage={"type": "path", "required": True}, user={"type": "str", "required": True})
