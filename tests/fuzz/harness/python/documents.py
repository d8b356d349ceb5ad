"""Changes an input of several files (see seeds/files.py): a file in JSON as a tree, and any other by its lines."""

import collections
import json

from tests.fuzz.seeds.files import SEPARATOR

_ODDITIES = (None, "", [], {}, [[]], [None], {"a": None}, True, False, 0, 1, -1, 65536, 1 << 63, 1 << 64, 0.5, 1e99)


def tree_of(content):
    """None unless it is a mapping in JSON."""
    try:
        tree = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return tree if isinstance(tree, dict) and tree else None


def _places(tree, owner=""):
    """Each entry as its container, its key or index, and the key under which that container lies."""
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key, owner
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key], key if isinstance(key, str) else owner)


class DocumentMutator:
    def __init__(self, mutator):
        self._mutator, self._random = mutator, mutator.random
        self._entries = collections.defaultdict(list)
        """For each key of the seeds, the entries that lie under it somewhere."""
        for part in (part for seed in mutator.seeds for part in seed.split(SEPARATOR)):
            for container, key, owner in _places(tree_of(part.partition(b"\n")[2]) or {}):
                self._entries[owner].append((key, json.dumps(container[key])))

    def __call__(self, data):
        if self._random.randrange(20) == 0:
            return self._mutator.parts(data, SEPARATOR)
        parts = data.split(SEPARATOR)
        index = self._random.choice((0, self._random.randrange(len(parts))))
        name, _, content = parts[index].partition(b"\n")
        if (tree := tree_of(content)) and self._random.randrange(20):
            self._change(*self._random.choice(list(_places(tree))))
            content = json.dumps(tree).encode()
        else:
            content = self._mutator.parts(content, b"\n", donor=self._seed_like(content))
        parts[index] = name + b"\n" + content
        return SEPARATOR.join(parts)

    def _seed_like(self, content):
        """A line of another format would only be refused."""
        words = set(content.split())
        return max(self._random.choices(self._mutator.seeds, k=6), key=lambda seed: len(words & set(seed.split())))

    def _change(self, container, key, owner):
        choice = self._random.randrange(12)
        if choice == 0:
            del container[key]
        elif choice == 1:
            container[key] = self._random.choice((*_ODDITIES, [container[key]]))
        elif choice == 2 and isinstance(container, dict):
            container[self._text(key)] = container.pop(key) if self._random.randrange(2) else container[key]
        elif choice < 8 and not isinstance(container[key], dict | list):
            container[key] = self._text(str(container[key]))
        else:
            self._graft(container, owner if owner in self._entries else self._random.choice(list(self._entries)))

    def _graft(self, container, owner):
        key, value = self._random.choice(self._entries[owner])
        if isinstance(container, list):
            container.insert(self._random.randint(0, len(container)), json.loads(value))
        else:
            container[str(key)] = json.loads(value)

    def _text(self, text):
        if self._random.randrange(5) == 0:
            return self._mutator.word().decode(errors="replace")
        return self._mutator.text(text.encode(errors="replace")).decode(errors="replace")
