"""Changes the names in the current folder at random, and compares each answer with a dictionary.

Arguments: a seed, the number of steps, and the number of names to choose from. Prints how many names are left.
"""

import os
import random
import sys


def listing() -> dict[str, int]:
    entries = [(entry.name, entry.inode()) for entry in os.scandir()]
    assert len(entries) == len(dict(entries)), "a name is listed twice"
    return dict(entries)


def inode_of(name: str) -> int | None:
    try:
        return os.lstat(name).st_ino
    except FileNotFoundError:
        return None


def main(seed: int, steps: int, choices: int) -> None:
    chance = random.Random(seed)
    model = listing()
    names = sorted({*model, *(f"{number}é" + "x" * (number**2 % 97) for number in range(choices))})
    for _ in range(steps):
        name, other = chance.sample(names, 2)
        assert inode_of(name) == model.get(name), name
        if name not in model:
            os.mknod(name)
            model[name] = os.lstat(name).st_ino
        elif chance.random() < 0.5:
            os.rename(name, other)
            model[other] = model.pop(name)
        else:
            os.unlink(name)
            del model[name]
    assert listing() == model
    assert {name: inode_of(name) for name in names} == {name: model.get(name) for name in names}
    print(len(model))


main(*map(int, sys.argv[1:]))
