"""An emulated Uno behind a pseudo-terminal, which behaves as its USB port does."""

import os
import select
import time
import tty
from contextlib import contextmanager, suppress
from threading import Event, Thread

SLICE_MICROS = 1000
GET_SYNC = b"0"


class UnoPort:
    """Opening it resets the Uno, which runs only while it is open, and never ahead of time."""

    def __init__(self, chip):
        self.chip = chip
        self.board = None
        """Once the chip holds our firmware: lets the hand see whether it runs."""
        self.waits_for_host = False
        """In a run, the chip's time then stands still until the host has answered each frame, so
        that a busy test machine cannot make the host late."""
        self._ours, theirs = os.openpty()
        tty.setraw(theirs)
        self.device = os.ttyname(theirs)
        os.close(theirs)
        os.set_blocking(self._ours, False)
        self._poller = select.poll()
        self._poller.register(self._ours, select.POLLIN)

    def serve(self, done):
        was_open, heard, patience_ms = False, False, 0
        cable = self.chip.cable
        while not done.is_set():
            events = sum(mask for _, mask in self._poller.poll(patience_ms))
            is_open = not events & select.POLLHUP
            if is_open and not was_open:
                self.chip.reset()
                heard = False
                cable.to_board.clear()
            was_open = is_open
            if events & select.POLLIN:
                with suppress(OSError):
                    cable.to_board += os.read(self._ours, 4096)
            if not is_open:
                time.sleep(0.002)
                continue
            if cable.to_board and not heard:
                heard = True
                # Optiboot leaves at a stray byte by shortening its watchdog, which simavr ignores.
                if not cable.to_board.startswith(GET_SYNC):
                    self.chip.reset(by_button=False)
            started, before = time.perf_counter(), self.chip.micros
            self.chip.run(before + SLICE_MICROS)
            frame_ended = cable.to_host.endswith(b"\0")
            with suppress(OSError):
                os.write(self._ours, cable.to_host)
            cable.to_host.clear()
            running = frame_ended and self.board and self.board.show_state()
            patience_ms = 250 if running and self.waits_for_host else 0
            time.sleep(max(started + (self.chip.micros - before) / 1e6 - time.perf_counter(), 0))
        os.close(self._ours)


@contextmanager
def plugged_in(chip):
    port, done = UnoPort(chip), Event()
    server = Thread(target=port.serve, args=(done,))
    server.start()
    try:
        yield port
    finally:
        done.set()
        server.join()
