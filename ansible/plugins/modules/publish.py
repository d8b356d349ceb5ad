import os
import pwd
import shutil
from pathlib import Path

from ..module_utils.installation import move
from ..module_utils.layout import DeploymentError, Layout, Release
from ..module_utils.rehearsal import rehearse
from ..module_utils.removal import remove_folder, unused_sources
from ..module_utils.step import Result, Step, perform, run

DOCUMENTATION = """
module: publish
short_description: Store a staged release
description: [It gets the next number and stays if the host can run it. Releases that failed earlier make way for it.]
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
    _hand_over(staged, stage / "sources", pwd.getpwnam(step.params["user"]))
    for folder in (new.path.parent, layout.sources):
        folder.mkdir(parents=True, exist_ok=True)
    run("sync", "--file-system", stage, failure="cannot write the release to disk")
    for place in stage.glob("sources/*"):
        place.rename(layout.sources / place.name)
    staged.path.rename(new.path)
    for warning in _rehearse_or_discard(layout, new):
        step.warn(f"doctor: {warning}")

    if new.record()["mode"] == "audit" and current and current.record()["mode"] != "audit":
        # An audit begins, and the last one's events have been dealt with.
        layout.audit.unlink(missing_ok=True)
    for release in releases:
        if not release.healthy and release != current:
            shutil.rmtree(release.path)
    return {"changed": True, "release": new.number}


def _hand_over(release: Release, copies: Path, user: pwd.struct_passwd) -> None:
    """The user may read the release, and change nothing in it. Only the user reads the secrets."""
    secret_places = [place for name, place in release.pins().items() if Path(name).parts[0] == "secrets"]
    for folder in (release.path / "secrets", *(copies / place for place in secret_places)):
        for secret in filter(Path.is_file, folder.rglob("*")):
            os.chown(secret, user.pw_uid, user.pw_gid)
    for folder in (release.path, *copies.glob("*")):
        os.chown(folder, 0, user.pw_gid)
        folder.chmod(0o750)


def _rehearse_or_discard(layout: Layout, release: Release) -> list[str]:
    try:
        return rehearse(layout, release)
    except DeploymentError:
        remove_folder(release.path)
        for path in unused_sources(layout, layout.releases()):
            remove_folder(path)
        raise


if __name__ == "__main__":
    perform(publish, stage={"type": "path", "required": True}, user={"type": "str", "required": True})
