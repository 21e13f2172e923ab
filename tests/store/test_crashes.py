"""Whatever a writer was told is saved, is saved, however it ends."""

import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from elbowroom._base.references import ref_of
from elbowroom.store import open_store
from tests.store import writer
from tests.store.saving import found, keep

WRITERS = 8


def start_writer(location, number, **options):
    command = [sys.executable, writer.__file__, location, str(100_000 * (number + 1))]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, **options)
    assert process.stdout.readline() == b"started\n"
    return process


def assert_nothing_is_lost(location, seeds):
    with closing(open_store(location)) as store:
        assert store.check() == []
        logged = {event.data["seed"] for event in store.events()}
        assert seeds and logged >= set(seeds)
        # A save that was never confirmed is there either whole or not at all.
        assert len(store.records(map(str, logged))) == len(logged)
        for seed in logged:
            assert store.read(ref_of(writer.text_of(seed))) == writer.text_of(seed)
        for seed in seeds[:: len(seeds) // 100 + 1]:
            assert ref_of(writer.text_of(seed)) in found(store, f"seed{seed}")
        assert store.read(keep(store, "written afterwards")[0]) == "written afterwards"


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_eight_writers_are_killed_at_random_moments(location, kills):
    def run_and_kill(number):
        process = start_writer(location, number)
        # Most get as far as a first save, so that the test is as hard on a slow machine.
        first = process.stdout.readline() if number % 4 else b""
        time.sleep(random.Random(number).uniform(0, 0.25 if first else 0.02))
        process.kill()
        output, errors = process.communicate()
        assert errors == b""
        return [int(line) for line in (first + output).split()]

    with ThreadPoolExecutor(WRITERS) as pool:
        seeds = [seed for confirmed in pool.map(run_and_kill, range(kills)) for seed in confirmed]
    assert_nothing_is_lost(location, seeds)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
def test_eight_writers_run_out_of_space(tmp_path):
    """The system refuses to let their files grow, part-way through a write, as a full disk does."""
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_500_000, 1_500_000))

    location, seeds = str(tmp_path / "store.db"), []
    for process in [start_writer(location, number, preexec_fn=limit_file_size) for number in range(WRITERS)]:
        output, errors = process.communicate()
        assert b"disk may be full" in errors and b"Traceback" not in errors
        seeds += map(int, output.split())
    assert_nothing_is_lost(location, seeds)
