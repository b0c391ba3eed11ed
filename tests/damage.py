"""What a bad cable does to bytes, and the board's C receiver to try it on."""

import subprocess
from pathlib import Path

from rl2mcu.firmware.link import link_sources
from rl2mcu.host.link.frames import Deframer

FRESH, REPEAT, FOREIGN = 1, 2, 3


def damage(data, random):
    """One to three drops, flips, repeats or insertions, each of up to eight bytes."""
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        if not data:
            break
        at, length = random.randrange(len(data)), random.randint(1, 8)
        match random.randrange(6):
            case 0:
                del data[at : at + length]
            case 1:
                data[at] ^= 1 << random.randrange(8)
            case 2:
                data[at : at + length] = random.randbytes(length)
            case 3:
                data[at:at] = data[at : at + length]
            case 4:
                data[at:at] = random.randbytes(length)
            case 5:
                data *= 2
    return bytes(data)


class NoisyMachine:
    """An emulated board behind a cable that damages this share of what passes, both ways."""

    def __init__(self, machine, share, random):
        self.machine, self.rig, self.share, self.random = machine, machine.rig, share, random
        self.damaged = 0
        self.intact = b""
        """What the board really sent in the last step."""

    def write(self, data):
        self.machine.write(self._carry(data))

    def poll(self):
        return self._carry(self.machine.poll())

    def step(self):
        self.intact = self.machine.step()
        return self._carry(self.intact)

    def close(self):
        self.machine.close()

    def _carry(self, data):
        if data and self.random.random() < self.share:
            self.damaged += 1
            return damage(data, self.random)
        return data


def build_receiver(rig, folder):
    """Returns a function from bytes to the (event, message) pairs that the C delivers, compiled
    with the address and undefined-behaviour sanitizers."""
    for name, text in link_sources(rig).items():
        (folder / name).write_text(text)
    harness = Path(__file__).parent / "firmware" / "frame_harness.c"
    flags = "-std=c99 -O1 -Wall -Wextra -Werror -fsanitize=address,undefined -fno-sanitize-recover"
    program = folder / "receiver"
    subprocess.run(
        ["gcc", *flags.split(), "-I", folder, harness, folder / "frame.c", "-o", program],
        check=True,
    )

    def receive(data):
        done = subprocess.run(
            [program], input=data, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"}
        )
        assert done.returncode == 0, done.stderr.decode()
        deframer = Deframer()
        reports = deframer.feed(done.stdout)
        assert deframer.bad_frames == 0
        return [(report[0], report[1:]) for report in reports]

    return receive
