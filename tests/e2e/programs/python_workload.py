"""Uses one part of Python's standard library, named by the argument, and prints the outcome."""

import asyncio
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path


def threads() -> None:
    def round_trip(number: int) -> int:
        path = Path(f"{number}.txt")
        path.write_text(str(number * number))
        return int(path.read_text())

    with ThreadPoolExecutor(8) as pool:
        print(sum(pool.map(round_trip, range(200))))


def subprocesses() -> None:
    lines = "".join(f"{number}\n" for number in range(50000))
    result = subprocess.run(["sort", "-rn"], input=lines, capture_output=True, text=True, timeout=20)
    print(result.stdout.split()[0], result.returncode)
    print(subprocess.run("exit 3", shell=True, timeout=20).returncode)
    with subprocess.Popen(["sleep", "20"]) as sleeper:
        sleeper.terminate()
        print(sleeper.wait(20))
    try:
        subprocess.run(["no-such-program"], timeout=20)
    except FileNotFoundError as error:
        print(error.strerror)


def database() -> None:
    def insert(start: int) -> None:
        with closing(sqlite3.connect("numbers.db", timeout=20)) as connection:
            for number in range(start, start + 10):
                with connection:
                    connection.execute("insert into numbers values (?)", (number,))

    with closing(sqlite3.connect("numbers.db")) as connection:
        connection.execute("pragma journal_mode = wal")
        connection.execute("create table numbers (value)")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(insert, range(0, 40, 10)))
        print(*connection.execute("select count(*), sum(value) from numbers").fetchone())


def event_loop() -> None:
    async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write((await reader.readline()).upper())
        writer.close()

    async def ask(port: int, word: str) -> str:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"{word}\n".encode())
        answer = await reader.read()
        writer.close()
        return answer.decode().strip()

    async def converse() -> None:
        async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            print(*await asyncio.gather(*(ask(port, word) for word in ("one", "two", "three"))))

    asyncio.run(converse())


{part.__name__: part for part in (threads, subprocesses, database, event_loop)}[sys.argv[1]]()
