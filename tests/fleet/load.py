"""load.py ADDRESS COUNT

Asks a host for its greeting at a steady rate, on a new connection each time and without a second try. It goes on until
its input has closed and it has asked COUNT times, and then prints how often it got each answer or error.
"""

import collections
import http.client
import json
import select
import sys
import time

PAUSE = 0.003
LONGEST = 900


def ask(address):
    connection = http.client.HTTPConnection(address, 80, timeout=60)
    try:
        connection.request("GET", "/")
        return json.load(connection.getresponse())["greeting"]
    except (OSError, ValueError, http.client.HTTPException) as error:
        return repr(error)
    finally:
        connection.close()


def main(address, count):
    answers, deadline = collections.Counter([ask(address)]), time.monotonic() + LONGEST
    print("asking", flush=True)
    while time.monotonic() < deadline:
        is_released = select.select([sys.stdin], [], [], PAUSE)[0]
        answers[ask(address)] += 1
        if is_released and answers.total() >= count:
            break
    print(json.dumps(answers))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
