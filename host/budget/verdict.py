"""The whole budget of one policy on one board."""

from dataclasses import dataclass

from rl2mcu.codegen.export import Export
from rl2mcu.errors import CheckError, InputError
from rl2mcu.firmware.boards import Board
from rl2mcu.host.budget.accounts import Account, accounts, stack, static_ram
from rl2mcu.host.budget.advice import what_would_fit
from rl2mcu.host.budget.demands import Demands, demands_of
from rl2mcu.rig import Rig


@dataclass(frozen=True)
class Budget:
    board: str
    fits: bool
    flash_bytes: int
    """The whole image, as the linker will count it."""
    ram_bytes: int
    """Static data, as the linker will count it."""
    stack_bytes: int
    policy_bytes: int
    """The policy's own code and data."""
    data_bytes: int
    cycles: int
    """Of the policy's slowest step, with no wait states."""
    tick_seconds: float
    """A bound on the whole tick."""
    accounts: tuple[Account, ...]
    """Each limit, with all that counts against it and how that is known."""
    over: tuple[str, ...]
    """Each limit that is passed, and by how much."""
    would_fit: tuple[str, ...]
    notes: tuple[str, ...]

    def require_fit(self) -> None:
        if not self.fits:
            remedy = "; ".join(self.would_fit) or "a smaller policy"
            raise CheckError(
                f"the firmware does not fit the {self.board}: {'; '.join(self.over)}. "
                f"What would fit: {remedy}"
            )


def require_fit(exported: Export, board: Board) -> None:
    judge(demands_of(exported, board), board, exported.rig, None).require_fit()


def judge(
    demands: Demands, board: Board, rig: Rig, max_bytes: int | None, notes: tuple[str, ...] = ()
) -> Budget:
    if max_bytes is not None and max_bytes <= 0:
        raise InputError(f"--max-bytes is {max_bytes}: give a number above 0")
    every = flash, _, tick, *_ = accounts(demands, board, rig, max_bytes)
    over = tuple(
        f"{account.name} is over by {account.excess:,} {account.unit} "
        f"({account.used:,} of {account.limit:,})"
        for account in every
        if account.excess
    )
    return Budget(
        board=board.name,
        fits=not over,
        flash_bytes=flash.used,
        ram_bytes=sum(item.amount for item in static_ram(demands, board, rig)),
        stack_bytes=sum(item.amount for item in stack(demands, board, rig)),
        policy_bytes=demands.data + demands.code,
        data_bytes=demands.data,
        cycles=demands.cycles,
        tick_seconds=tick.used / 1e6,
        accounts=every,
        over=over,
        would_fit=what_would_fit(demands, board, rig, max_bytes) if over else (),
        notes=notes,
    )
