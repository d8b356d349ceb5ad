"""Mends a project as a coding agent would: python agent.py POLICY PROJECT CHANGES

PROJECT is a Git repository with requirements.txt, app.py and its tests. It is not changed, except that it gains the
agent's branch. The API is sent the failing tests' output, and answers with a new app.py.
"""

import subprocess
import sys

import liteshield

policy, project, changes = sys.argv[1:]
TESTS = ["python3", "-m", "unittest"]
AUTHOR = ["-c", "user.name=agent", "-c", "user.email=agent@example.org"]

with liteshield.Sandbox(policy, mounts=[f"{project}:/work:overlay"], workdir="/work", changes=changes) as box:
    box.run(["python3", "-m", "pip", "install", "--quiet", "-r", "requirements.txt"], timeout=300, check=True)

    # It stays up between the commands that follow.
    server = box.spawn(["python3", "-u", "-m", "http.server", "8000"], stderr=subprocess.DEVNULL)
    assert server.stdout
    print(server.stdout.readline().decode(), end="")

    for _ in range(3):
        tests = box.run(TESTS, timeout=60)
        for denial in tests.denials:
            print("the tests were denied:", denial.kind, denial.target)
        if tests.returncode == 0:
            break
        # The gateway adds the key after the request has left the sandbox.
        asking = ["sh", "-c", 'curl -fsS --data-binary @- "$API_URL/v1/mend"']
        box.write_file("app.py", box.run(asking, input=tests.stderr, timeout=60, check=True).stdout)
    else:
        sys.exit("the tests still fail")

    served = box.run(["curl", "-fsS", "localhost:8000/app.py"], check=True).stdout
    print("the server has the mended file:", served == box.read_file("app.py"))

    box.run(["git", "switch", "--create", "mended"], check=True)
    box.run(["git", *AUTHOR, "commit", "--message", "Mend the application", "app.py"], check=True)

for fetched in box.changes.fetch():
    print("fetched", fetched.ref)
