"""A process that writes until it is killed or the store fails. It prints a seed once its text is saved."""

import itertools
import os
import random
import sys

from elbowroom.errors import StoreError
from elbowroom.store import Document, Event, open_store


def text_of(seed):
    chance = random.Random(seed)
    return f"seed{seed}\n" + chance.randbytes(chance.choice([20, 500, 12_000])).hex(" ", 4)


def write(location, first):
    os.write(1, b"started\n")
    store = open_store(location)
    for seed in itertools.count(first):
        store.save(
            session=f"kept {seed % 5}",
            documents=[Document(text_of(seed), "result"), Document(text_of(seed % 7), "result")],
            records={str(seed): b"saved"},
            events=[Event("saved", 0.0, {"seed": seed})],
        )
        os.write(1, b"%d\n" % seed)
        if seed % 8 == 3:  # so that some kills land in a removal, of texts that other sessions share
            passing = [Document(text_of(number), "result") for number in (seed, -seed)]
            store.save(session=f"passing {first}", documents=passing)
            store.forget(session=f"passing {first}")


if __name__ == "__main__":
    try:
        write(sys.argv[1], int(sys.argv[2]))
    except StoreError as error:
        sys.exit(str(error))
