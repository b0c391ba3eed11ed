"""All that touches a board: PlatformIO, the serial link, the virtual board, the console."""
