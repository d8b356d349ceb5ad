"""Changes an input by its parts. Most changes to single bytes would only be refused by the first parser."""

import random
import re

import atheris

_TOKEN = re.compile(rb"[\w%.-]+|[^\w\s]")
_ROOM_TO_GROW = 16


class Mutator:
    def __init__(self, seeds, words):
        self.random = random.Random()
        self.seeds = seeds
        self._words = words

    def word(self):
        return self.random.choice(self._words)

    def text(self, text):
        """Changes bytes as libFuzzer does, or brings in one of the target's words or a token of a seed."""
        choice = self.random.randrange(5)
        if choice < 2:
            return atheris.Mutate(text or b" ", len(text) + _ROOM_TO_GROW)
        start, end = self._token_in(text)
        if choice == 2:
            place = self.random.choice((start, end))
            return text[:place] + self.word() + text[place:]
        if choice == 3:
            return text[:start] + self.word() + text[end:]
        seed = self.random.choice(self.seeds)
        return text[:start] + seed[slice(*self._token_in(seed))] + text[end:]

    def parts(self, text, separator, change=None, donor=None):
        """Drops, repeats or moves one part, takes one from `donor` or any seed, or has `change` change one."""
        parts = text.split(separator)
        index, place = self.random.randrange(len(parts)), self.random.randint(0, len(parts))
        choice = self.random.randrange(10)
        if choice == 0:
            del parts[index]
        elif choice == 1:
            parts.insert(place, parts[index])
        elif choice == 2:
            parts.insert(place, parts.pop(index))
        elif choice < 5:
            parts.insert(place, self.random.choice((donor or self.random.choice(self.seeds)).split(separator)))
        else:
            parts[index] = (change or self.text)(parts[index])
        return separator.join(parts)

    def _token_in(self, text):
        token = _TOKEN.search(text, self.random.randint(0, len(text)))
        return token.span() if token else (len(text), len(text))
